import { type Checked, refuse } from "../protocol/outcomes.js";
import type { MaybePromise } from "../support/time.js";

interface Issue {
  readonly message: string;
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> | undefined;
}

/** The part of Standard Schema that is used here. Zod, Valibot and ArkType schemas all fit. */
export interface CallbackSchema<Data> {
  readonly "~standard": {
    readonly validate: (
      value: unknown,
    ) => MaybePromise<
      { readonly value: Data; readonly issues?: undefined } | { readonly issues: ReadonlyArray<Issue> }
    >;
  };
}

/** Checks a delivery's data, and gives the schema's output. */
export async function validate(
  schema: CallbackSchema<unknown>,
  data: unknown,
): Promise<Checked<{ data: unknown }>> {
  try {
    const result = await schema["~standard"].validate(data);
    if (!result.issues) return { ok: true, data: result.value };
    const issue = JSON.stringify(result.issues[0], ["message", "path", "key"]);
    return refuse("invalid_data", `The data does not match the schema: ${issue}`, result.issues);
  } catch (error) {
    return refuse("invalid_data", "The schema failed.", error);
  }
}
