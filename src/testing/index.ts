export { type SignCallbackOptions, type SignedCallback, signCallback } from "./sign.js";
