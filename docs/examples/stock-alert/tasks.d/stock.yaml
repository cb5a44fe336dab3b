name: stock-check
description: Find the item with the lowest stock
triggers:
  - cron: "0 8 * * mon-fri"
script: jobs/stock.ts
---
name: reorder
description: Tell the buyer when stock is low
triggers:
  - after: { task: stock-check, if: "output.quantity < 10" }
mail:
  to: [buyer@example.com]
  subject: "Only ${{ input.quantity }} left of ${{ input.item }}"
  text: Please reorder ${{ input.item }}.
retry: { attempts: 5, delay: 1m }
