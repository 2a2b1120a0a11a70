import { summary } from "./receiver.js";

/** A signed delivery as a Fetch request. `body` replaces its bytes, for example with a stream. */
export const requestOf = ({ rawBody, headers }, body = rawBody) =>
  new Request("https://receiver.example/", { method: "POST", headers, body, duplex: "half" });

/** A Fetch response as one string, such as "200 handled". */
export const summaryOf = async (response) =>
  summary({ status: response.status, body: await response.text() });
