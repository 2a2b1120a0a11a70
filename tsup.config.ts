import { defineConfig } from "tsup";

export default defineConfig({
  entry: {
    index: "src/index.ts",
    sqlite: "src/stores/sqlite.ts",
    d1: "src/stores/d1.ts",
    postgres: "src/stores/postgres.ts",
    redis: "src/stores/redis.ts",
    testing: "src/testing/index.ts",
  },
  format: ["esm", "cjs"],
  target: "es2022",
  // tsup sets baseUrl, which TypeScript 6 deprecates.
  dts: { compilerOptions: { ignoreDeprecations: "6.0" } },
  clean: true,
  // Without shared chunks each CommonJS entry would get its own CallbackError class.
  splitting: true,
  removeNodeProtocol: false,
});
