import { readFileSync } from "node:fs";
import { it } from "vitest";
import { createCallbackStores } from "../../../../dist/stores.js";
import { expectFixtureToOpen } from "./fixture.js";

it("opens version 1 of the stored format", async () => {
  const fixture = new URL("../../../fixtures/format-v1/record.json", import.meta.url);
  const texts = JSON.parse(readFileSync(fixture, "utf8"));
  const stores = createCallbackStores({
    read: (key) => texts[key],
    swap(key, expected, next) {
      if (texts[key] !== expected) return false;
      texts[key] = next;
      return true;
    },
  });
  await expectFixtureToOpen(stores, { commits: false });
});
