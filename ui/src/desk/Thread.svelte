<!-- One thread: its conversation or its changes, what it asks, and a composer. -->
<script lang="ts">
  import { manage } from "../lib/actions";
  import { call, type Card, type Output } from "../lib/api";
  import { dependOn, Latest } from "../lib/attempt.svelte";
  import { board } from "../lib/board.svelte";
  import { now } from "../lib/clock";
  import { health, overlapping, state as stateOf } from "../lib/words";
  import Ask from "../parts/Ask.svelte";
  import Button from "../parts/Button.svelte";
  import Composer from "../parts/Composer.svelte";
  import Place from "../parts/Place.svelte";
  import StateIcon from "../parts/StateIcon.svelte";
  import Changes from "./Changes.svelte";
  import Letter from "../parts/Letter.svelte";
  import ThreadActions from "./ThreadActions.svelte";
  import Transcript from "./Transcript.svelte";

  interface Props {
    card: Card;
    message?: string | null;
    query?: string | null;
    onopen: (ref: string) => void;
  }

  const { card, message, query, onopen }: Props = $props();

  /** `show` asks T3 for the newest state, so a streaming thread is not asked about more often than this. */
  const PACE_MS = 1000;
  /** A finish counts as seen once it has been on the screen this long. */
  const SEEN_MS = 1200;
  const standing = new Latest<Output<"show">>(PACE_MS);
  const queue = new Latest<Output<"queued">>();
  let tab = $state<"conversation" | "changes">("conversation");
  let focused = $state(document.hasFocus());

  const thread = $derived(card.ref);
  const revision = $derived(card.revision);
  const attention = $derived(card.attention);
  const live = $derived(board.isLive(card));
  const machine = $derived(board.machineOf(card));
  const backlog = $derived(board.surroundings?.backlog.revision);
  const changes = $derived(
    (standing.value?.changedFiles.length ?? 0) + (standing.value?.pullRequests.length ?? 0),
  );
  const letters = $derived(
    (queue.value?.messages ?? []).filter(
      ({ ref, status, createdAt }) =>
        ref === thread &&
        (status === "pending" || status === "dispatching" || (status === "failed" && createdAt > card.since)),
    ),
  );

  $effect(() => {
    const ref = thread;
    dependOn(revision, live);
    standing.load(() => call("show", { thread: ref }));
  });

  $effect(() => {
    dependOn(backlog);
    queue.load(() => call("queued", { details: true }));
  });

  $effect(() => {
    if (attention !== "done" || !focused || !live) return;
    const timer = setTimeout(() => void call("dismiss", { thread }), SEEN_MS);
    return () => clearTimeout(timer);
  });
</script>

<svelte:window onfocus={() => (focused = true)} onblur={() => (focused = false)} />

<header class="bar" data-tauri-drag-region="deep">
  <div class="grow">
    <h1 class="line" title={card.title}>{card.title || "Untitled"}</h1>
    <Place {card} />
  </div>
  <ThreadActions {card} {onopen} />
</header>

<div class="strip across small">
  <div class="across" role="tablist">
    <button
      type="button"
      role="tab"
      aria-selected={tab === "conversation"}
      onclick={() => (tab = "conversation")}
    >
      Conversation
    </button>
    <button type="button" role="tab" aria-selected={tab === "changes"} onclick={() => (tab = "changes")}>
      Changes {#if changes > 0}<span class="soft">{changes}</span>{/if}
    </button>
  </div>
  <span class="grow"></span>
  <StateIcon {card} />
  <span class="soft line">{live || !machine ? stateOf(card, now()) : health(machine, now())}</span>
  {#if attention && live}<Button kind="plain" key="I" onclick={() => call("dismiss", { thread })}>
      Dismiss
    </Button>{/if}
</div>

{#if !live && machine?.problem}
  <p class="notice across small">
    <span class="grow text">This is the stored copy. {machine.problem}</span>
    <Button onclick={() => call("retry", {})}>Try again</Button>
  </p>
{:else if live && standing.value?.staleReason}
  <p class="notice small text">{standing.value.staleReason}</p>
{:else if card.sharedCheckout}
  <p class="notice small text">
    Another thread is working in {card.sharedCheckout} too. They can overwrite each other's edits.
  </p>
{:else if card.overlap}
  <p class="notice across small">
    <span class="grow text">{overlapping(card.overlap)}.</span>
    <Button onclick={() => call("go", { view: "overlaps" })}>Show overlaps</Button>
  </p>
{/if}

{#if tab === "changes"}
  <Changes standing={standing.value} failure={standing.failure} />
{:else}
  <Transcript {thread} {revision} {message} {query} />
{/if}

<footer class="down">
  <div class="pending down">
    {#if (attention === "failed" || attention === "unknown") && card.ask?.text}<p class="failure text">
        {card.ask.text}
      </p>{/if}
    {#if live}<Ask {card} />{/if}
    {#if letters.length > 0}
      <ul class="group" aria-label="Queued messages">
        {#each letters as letter (letter.id)}<Letter {letter} />{/each}
      </ul>
    {/if}
  </div>
  {#if card.shelf === "archived"}
    <p class="across soft">
      <span class="grow">This thread is archived.</span>
      <Button disabled={!live} onclick={() => manage(card, { action: "unarchive" })}>
        Unarchive to reply
      </Button>
    </p>
  {:else}
    <Composer {card} />
  {/if}
</footer>

<style>
  .bar {
    padding: 0 12px 0 20px;
  }

  .strip {
    flex: none;
    height: 34px;
    padding: 0 14px 0 12px;
    border-bottom: 1px solid var(--line);
  }

  [role="tablist"] {
    gap: 2px;
  }

  [role="tab"] {
    padding: 3px 8px;
    border-radius: 6px;
    color: var(--soft);
    font-weight: 500;
    white-space: nowrap;
  }

  [role="tab"][aria-selected="true"] {
    background: var(--chosen);
    color: var(--ink);
  }

  footer {
    flex: none;
    width: 100%;
    max-width: 800px;
    margin: 0 auto;
    padding: 0 20px 16px;
  }

  .pending {
    max-height: 45vh;
    overflow: hidden auto;
  }

  .pending > :global(*) {
    flex: none;
  }

  .pending :global(.ask) {
    padding: 11px 12px;
    border-radius: 9px;
    background: #f5a5241a;
    box-shadow: inset 0 0 0 1px #f5a52459;
  }
</style>
