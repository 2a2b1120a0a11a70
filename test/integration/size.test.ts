import { expect, it } from "vitest";
import { fetchReceiverSize, SIZE_BUDGET } from "../support/bundle.js";

it("the built package fits a Fetch receiver with memory stores in 12 KB, gzipped", async () => {
  expect(await fetchReceiverSize("dist/index.js")).toBeLessThanOrEqual(SIZE_BUDGET);
});
