description: Import users and their links, all or nothing
triggers:
  - daily: { at: "02:15" }
queue: imports
timeout: 1h
retry: { attempts: 2, delay: 10m }
env:
  STORE: "${{ input == null ? '/var/lib/example/store' : input.store }}"
steps:
  # The phases decide the order, so the users come first.
  - name: links
    phase: links
    script: { file: jobs/import.mjs, export: importLinks }
    rollback:
      script: { file: jobs/import.mjs, export: restore, with: { table: links } }
    rollbackPartial: true
  - name: users
    phase: users
    script: { file: jobs/import.mjs, export: importUsers }
    rollback:
      script: { file: jobs/import.mjs, export: restore, with: { table: users } }
    rollbackPartial: true
  - name: report
    if: steps.links.output.count > 0
    env:
      COUNT: ${{ steps.links.output.count }}
    run: echo "imported $COUNT links"
    continueOnError: true
