/**
 * The GitHub workflow of a new repository. The job that reads the pull request's files cannot write, and the job that
 * can write reads only the finished plan.
 */
export function workflow(folder: string, installFrom: string | undefined): string {
  return `# Checks each pull request, and keeps one comment on it that says what the merge will do.
name: Rota

on: pull_request

permissions: {}

concurrency:
  group: \${{ github.workflow }}-\${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    env:
      # A git URL or a tarball of Rota. The package named "rota" on npm is another project.
      ROTA_PACKAGE: ${installFrom ? JSON.stringify(installFrom) : "${{ vars.ROTA_PACKAGE }}"}
      TASKS_FOLDER: ${JSON.stringify(folder)}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 20
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: lts/*
      - name: Install Rota
        id: install
        working-directory: \${{ runner.temp }}
        run: |
          case "$ROTA_PACKAGE" in
            git+https://* | git+ssh://* | https://*) npm install --prefix "$RUNNER_TEMP/rota" "$ROTA_PACKAGE" ;;
            *)
              echo "::error::Set the repository variable ROTA_PACKAGE to the git+https:// URL or https:// tarball of Rota."
              exit 1
              ;;
          esac
          echo "$RUNNER_TEMP/rota/node_modules/.bin" >> "$GITHUB_PATH"
      - name: Validate
        run: rota validate --dir "$TASKS_FOLDER" --format github
      - name: Plan
        if: \${{ !cancelled() && steps.install.outcome == 'success' }}
        shell: bash
        # The checkout is the merge of the pull request, and its first parent is the target branch.
        run: rota plan 'HEAD^1' HEAD --dir "$TASKS_FOLDER" --format markdown | tee "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: \${{ !cancelled() && steps.install.outcome == 'success' }}
        with:
          name: plan
          path: \${{ runner.temp }}/plan.md
          retention-days: 1

  comment:
    needs: plan
    # The token of a pull request from a fork cannot comment. Its plan is in the job summary.
    if: \${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        continue-on-error: true
        with:
          name: plan
      - name: Post the plan
        shell: bash
        env:
          GH_TOKEN: \${{ github.token }}
          NUMBER: \${{ github.event.pull_request.number }}
        run: |
          [ -s plan.md ] || echo 'Rota could not make a plan for the latest commit. The log of the workflow says why.' > plan.md
          { echo '<!-- rota plan -->'; head -c 60000 plan.md; } > comment.md
          mine='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("<!-- rota plan -->"))) | .id'
          id=$(gh api --paginate "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" --jq "$mine" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "repos/$GITHUB_REPOSITORY/issues/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "repos/$GITHUB_REPOSITORY/issues/$NUMBER/comments" --field body=@comment.md
          fi
`;
}
