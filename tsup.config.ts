import { defineConfig, type Options } from "tsup";

// Each store's subpath, and its folder under src/stores.
const stores = {
  d1: "d1",
  dynamodb: "dynamodb",
  mongodb: "mongodb",
  mysql: "mysql",
  orm: "orm",
  postgres: "postgres",
  redis: "redis",
  sqlite: "sqlite",
  stores: "record",
};
const storeEntries = Object.entries(stores).map(([name, folder]) => [name, `src/stores/${folder}/index.ts`]);

const library: Options = {
  entry: {
    index: "src/index.ts",
    ...Object.fromEntries(storeEntries),
    testing: "src/testing/index.ts",
  },
  format: ["esm", "cjs"],
  target: "es2022",
  // tsup sets baseUrl, which TypeScript 6 deprecates.
  dts: { compilerOptions: { ignoreDeprecations: "6.0" } },
  // The two builds run at once, so this one must not clean away the other's file.
  clean: ["!cli.js"],
  // Without shared chunks each CommonJS entry would get its own CallbackError class.
  splitting: true,
  // Folds constants, which a user's bundler cannot do once they share a chunk. Names and line breaks stay.
  // Not for CommonJS, whose converter cannot parse all of the result.
  esbuildOptions(options, { format }) {
    options.minifySyntax = format === "esm";
  },
  removeNodeProtocol: false,
};

// Built on its own, so that it has no say in how the library is split into chunks.
const command: Options = {
  entry: { cli: "src/cli/bin.ts" },
  format: "esm",
  target: "es2022",
  removeNodeProtocol: false,
};

export default defineConfig([library, command]);
