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
