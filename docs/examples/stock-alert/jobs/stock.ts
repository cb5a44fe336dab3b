import { readFile } from "node:fs/promises";

export default async function scarcest(): Promise<{ item: string; quantity: number }> {
  const stock: Record<string, number> = JSON.parse(await readFile("stock.json", "utf8"));
  const [item, quantity] = Object.entries(stock).reduce((least, entry) => (entry[1] < least[1] ? entry : least));
  return { item, quantity };
}
