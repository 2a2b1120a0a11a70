import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { fileURLToPath } from "node:url";
import ts from "typescript";
import { expect, it } from "vitest";

const SOURCE = fileURLToPath(new URL("../../src", import.meta.url));

// A folder imports only from itself and from those before it.
const LAYERS = ["support", "protocol", "claims", "run", "receiver", "adapters", "stores", "testing", "cli"];

const files = readdirSync(SOURCE, { recursive: true }).filter((path) => path.endsWith(".ts"));

/** Every relative import, types included, as the folders of its two ends. */
const imports = files.flatMap((file) =>
  ts
    .preProcessFile(readFileSync(join(SOURCE, file), "utf8"))
    .importedFiles.filter(({ fileName }) => fileName.startsWith(".") && fileName.endsWith(".js"))
    .map(({ fileName }) => ({ from: file.split(sep), to: join(dirname(file), fileName).split(sep) })),
);

it("has index.ts as its only loose file, and no folder outside the layers", () => {
  expect(readdirSync(SOURCE).sort()).toEqual([...LAYERS, "index.ts"].sort());
});

it("imports in one direction", () => {
  const rank = ([folder]) => (folder === "index.ts" ? LAYERS.length : LAYERS.indexOf(folder));
  expect(imports.length).toBeGreaterThan(100);
  expect(imports.filter(({ from, to }) => rank(to) < 0 || rank(to) > rank(from))).toEqual([]);
});

it("shares code between backends only through stores/shared", () => {
  const amongStores = imports.filter(({ from, to }) => from[0] === "stores" && to[0] === "stores");
  expect(amongStores.filter(({ from, to }) => to[1] !== from[1] && to[1] !== "shared")).toEqual([]);
});
