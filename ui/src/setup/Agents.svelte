<!-- Setting the agents up. It edits the user's own files, so it shows the changes first. -->
<script lang="ts">
  import { call, type Output } from "../lib/api";
  import { Attempt, Latest } from "../lib/attempt.svelte";
  import Button from "../parts/Button.svelte";
  import Setting from "./Setting.svelte";

  const NAMES: Record<string, string> = {
    codex: "Codex",
    "claude-code": "Claude Code",
    cursor: "Cursor",
    grok: "Grok",
    opencode: "OpenCode",
  };
  const PARTS = {
    server: "MCP server",
    skill: "skill",
    note: "note",
    permissions: "permission to use the reading tools",
  };
  const ACTIONS = { add: "Add", update: "Update", remove: "Remove" };

  const attempt = new Attempt();
  const missing = new Latest<Output<"agents">>();
  let preview = $state.raw<{ remove: boolean; changes: Output<"agents">["changes"] }>();
  let leftAlone = $state.raw<string[]>([]);

  const agents = $derived(
    new Intl.ListFormat("en").format(new Set(missing.value?.homes.map(({ agent }) => NAMES[agent] ?? agent))),
  );
  const problems = $derived([...new Set([...leftAlone, ...(missing.value?.problems ?? [])])].join("\n"));
  const due = $derived(Boolean(missing.value?.changes.length));
  const note = $derived.by(() => {
    if (!missing.value) return undefined;
    if (!agents) return "T3 runs no agent here yet. Install Codex or Claude Code, then open T3 Code.";
    return due || problems
      ? `Give ${agents} the tools, the skill and a note that points to them.`
      : `New threads of ${agents} can see and coordinate your other threads.`;
  });

  function load(): void {
    missing.load(() => call("agents", { remove: false, dryRun: true }));
  }

  async function propose(remove: boolean): Promise<void> {
    preview = { remove, changes: (await call("agents", { remove, dryRun: true })).changes };
  }

  async function apply(remove: boolean): Promise<void> {
    leftAlone = (await call("agents", { remove, dryRun: false })).problems;
    preview = undefined;
    load();
  }

  load();
</script>

<svelte:window onfocus={load} />

<Setting name="Your agents" {note} problem={(attempt.failure ?? missing.failure)?.message ?? problems}>
  {#if preview}
    {const { remove } = $derived(preview)}
    <Button onclick={() => (preview = undefined)}>Cancel</Button>
    <Button kind="primary" disabled={attempt.busy} onclick={() => attempt.run(() => apply(remove))}>
      Make these changes
    </Button>
  {:else if agents && (due || !problems)}
    <Button disabled={attempt.busy} onclick={() => attempt.run(() => propose(!due))}>
      {due ? "Set up…" : "Remove…"}
    </Button>
  {/if}
</Setting>
{#each missing.value?.skipped ?? [] as reason (reason)}
  <p class="small soft text">{reason}</p>
{/each}
{#if preview}
  <div role="group" aria-label="Changes to your agents' files">
    {#each preview.changes as { file, part, action, diff } (file)}
      {const title = $derived(`${ACTIONS[action]} the ${PARTS[part]}: ${file}`)}
      {#if diff.length > 0}
        <details class="small">
          <summary class="text">{title}</summary>
          <pre class="soft text">{diff.join("\n")}</pre>
        </details>
      {:else}
        <p class="small text">{title}</p>
      {/if}
    {/each}
  </div>
{/if}

<style>
  summary,
  p {
    padding-block: 2px;
  }

  summary {
    list-style-position: outside;
  }

  details,
  p {
    margin-left: 14px;
  }

  pre {
    margin-block: 2px 6px;
    overflow-wrap: anywhere;
    white-space: pre-wrap;
  }
</style>
