import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const proseOf = (page) => readFileSync(join(ROOT, page), "utf8").replace(/^ *```[\s\S]*?^ *```/gm, "");

/** A page's links within the repository. */
const linksOf = (page) =>
  Array.from(proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g), ([, path, anchor]) => ({
    page,
    path: path ? join(dirname(page), path) : page,
    anchor,
  }));

const anchorsOf = (page) =>
  Array.from(proseOf(page).matchAll(/^#+ (.*)/gm), ([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

it("every link in the manual leads to a file, and to a heading if it names one", () => {
  const docs = readdirSync(join(ROOT, "docs"), { recursive: true }).map((page) => join("docs", page));
  const links = ["README.md", "CHANGELOG.md", ...docs]
    .filter((page) => page.endsWith(".md"))
    .flatMap(linksOf);
  const isDead = ({ path, anchor }) =>
    !existsSync(join(ROOT, path)) || (anchor && !anchorsOf(path).includes(anchor));
  expect(links.length).toBeGreaterThan(50);
  expect(links.filter(isDead)).toEqual([]);
});

it("the package holds everything that its README links to", () => {
  const { files } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
  const packed = [...files, "LICENSE"];
  expect(linksOf("README.md").filter(({ path }) => !packed.includes(path.split("/")[0]))).toEqual([]);
});
