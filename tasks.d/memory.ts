import { freemem, totalmem } from "node:os";

export default function measure(ctx: { log(text: string): void }): { freePercent: number } {
  const freePercent = Math.round((100 * freemem()) / totalmem());
  ctx.log(`${freePercent}% of memory is free`);
  return { freePercent };
}
