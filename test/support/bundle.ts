import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

/** The most bytes that a Fetch receiver with memory stores may take, minified and gzipped. */
export const SIZE_BUDGET = 12 * 1024;

/** Bundles and minifies these exports of `entry`, a path from the repository's root. */
export async function bundle(entry, names, options = {}) {
  const { outputFiles } = await build({
    stdin: {
      contents: `export ${names} from "./${entry}";`,
      resolveDir: fileURLToPath(new URL("../..", import.meta.url)),
    },
    bundle: true,
    minify: true,
    platform: "neutral",
    write: false,
    logLevel: "error",
    ...options,
  });
  return outputFiles[0].text;
}

/** The gzipped size of a Fetch receiver with memory stores. */
export async function fetchReceiverSize(entry) {
  const names = `{
    createCallbackReceiver, createFetchCallbackHandler,
    createInMemoryCallbackStores, createRotatingCallbackKeyResolver,
  }`;
  return gzipSync(await bundle(entry, names)).length;
}
