import { messageOf, UsageError } from "../base/errors.js";
import { type Json, quoteLongNumbers } from "../base/json.js";

/** The value of `--input`. */
export function parseInput(text = "null"): Json {
  try {
    return JSON.parse(quoteLongNumbers(text));
  } catch (error) {
    throw new UsageError(`--input must be JSON, such as '{"day": 3}' or '"some text"': ${messageOf(error)}`);
  }
}
