// JSON Schemas that carry their TypeScript type, so that validation, the OpenAPI document and the types cannot drift.

export interface Schema<T = unknown> {
  /** Never set. */
  readonly $type?: T;
  readonly [keyword: string]: unknown;
}

export type Infer<S> = S extends Schema<infer T> ? T : never;

type Fields = Record<string, Schema>;
type Values<F extends Fields> = { [K in keyof F]: Infer<F[K]> };
type Keywords = Record<string, unknown>;

export const text = (description?: string, more?: Keywords): Schema<string> => ({
  type: "string",
  description,
  ...more,
});

export const integer = (description?: string, more?: Keywords): Schema<number> => ({
  type: "integer",
  description,
  ...more,
});

export const time = (description?: string): Schema<string> => text(description, { format: "date-time" });
export const flag = (description?: string): Schema<boolean> => ({ type: "boolean", description });
export const list = <T>(items: Schema<T>, description?: string): Schema<T[]> => ({ type: "array", items, description });
export const orNull = <T>(schema: Schema<T>): Schema<T | null> => ({ anyOf: [schema, { type: "null" }] });
export const anything = <T>(description: string): Schema<T> => ({ description });

export const word = <const T extends string>(words: readonly T[], description?: string): Schema<T> => ({
  type: "string",
  enum: words,
  description,
});

export const map = <T extends string | number>(values: Schema<T>, description?: string): Schema<Record<string, T>> => ({
  type: "object",
  // The OpenAPI plugin fails here on a keyword whose value is undefined.
  additionalProperties: { type: values.type },
  description,
});

export function object<R extends Fields, O extends Fields = Record<never, never>>(
  required: R,
  optional?: O,
): Schema<Values<R> & Partial<Values<O>>> {
  return { type: "object", properties: { ...required, ...optional }, required: Object.keys(required) };
}

/** What a request may carry. A misspelt name is refused, not ignored. */
export function options<O extends Fields>(fields: O): Schema<Partial<Values<O>>> {
  return { type: "object", properties: fields, additionalProperties: false };
}

export const page = <T>(items: Schema<T>) =>
  object({
    items: list(items),
    next: orNull(text("Pass as `cursor` to get the following page. Null on the last one.")),
  });

export const PAGE_SIZE = 50;

export const paging = {
  limit: integer(`At most this many items; ${PAGE_SIZE} unless given.`, { minimum: 1, maximum: 1000 }),
  cursor: text("The `next` of the page before.", { pattern: "^\\d{1,15}$" }),
};

/** Of a task, run or node. PostgreSQL cannot so much as look for text that holds NUL. */
export const name = text(undefined, { pattern: "^[^\\u0000]*$" });
