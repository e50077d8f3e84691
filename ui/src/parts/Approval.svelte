<script lang="ts">
  import { call, type Input } from "../lib/api";
  import { exact } from "../lib/words";
  import type { Answering } from "./answering";
  import Button from "./Button.svelte";

  const { request, ready, answer }: Answering = $props();

  type Decision = NonNullable<Input<"approve">["decision"]>;
  const WANTS: Record<string, string> = {
    command: "to run a command",
    "file-change": "to change files",
    "file-read": "to read files",
  };

  const wish = $derived(request.appName ? `to use ${request.appName}` : (WANTS[request.kind] ?? "approval"));
  const lines = $derived(request.detail?.split("\n").length ?? 0);
  const offers = (decision: Decision): boolean =>
    request.decisions?.length ? request.decisions.includes(decision) : decision !== "acceptAlways";
  const decide = (decision: Decision): Promise<void> =>
    answer((target) => call("approve", { ...target, decision }));
</script>

<p class="small soft text">
  {request.subagent ? "A subagent wants" : "Wants"}
  {wish}{lines > 3 ? ` of ${lines} lines` : ""}{request.reason ? ` · ${request.reason}` : ""}
</p>
<!-- Never clipped or scrolled: the buttons come only after its last line. -->
{#if request.detail}<pre class="text">{exact(request.detail)}</pre>{/if}
{#if request.detailCutShort}
  <p class="failure">T3 has cut this short, so more may follow. Its own window shows the whole.</p>
{:else if !request.detail && request.kind === "command"}
  <p class="failure">T3 does not give the command itself. Those are the agent's own words.</p>
{/if}
<div class="across">
  {#if offers("accept")}
    <Button kind="primary" key="Enter" disabled={!ready} onclick={() => decide("accept")}>Approve</Button>
  {/if}
  <Button key="D" disabled={!ready} onclick={() => decide(offers("decline") ? "decline" : "cancel")}>
    Deny
  </Button>
  {#if offers("acceptForSession")}
    <Button kind="plain" disabled={!ready} onclick={() => decide("acceptForSession")}>
      Approve for this session
    </Button>
  {/if}
  {#if offers("acceptAlways")}
    <Button kind="plain" disabled={!ready} onclick={() => decide("acceptAlways")}>Always approve</Button>
  {/if}
</div>

<style>
  pre {
    padding: 7px 10px;
    border-radius: 7px;
    background: var(--ground);
    box-shadow: inset 0 0 0 1px var(--line);
    white-space: break-spaces;
    /* Right-to-left letters must not reorder the words around them. */
    direction: ltr;
    unicode-bidi: bidi-override;
  }
</style>
