<!-- Queued messages, watchers, and who is waiting on whom. -->
<script lang="ts">
  import { call, type Output } from "../lib/api";
  import { dependOn, Latest } from "../lib/attempt.svelte";
  import { board } from "../lib/board.svelte";
  import { now } from "../lib/clock";
  import { moment } from "../lib/words";
  import Button from "../parts/Button.svelte";
  import Empty from "../parts/Empty.svelte";
  import Letter from "../parts/Letter.svelte";
  import Waits from "./Waits.svelte";

  const { onopen }: { onopen: (ref: string) => void } = $props();

  const [MOST, RECENT] = [200, 10];
  const CONDITIONS: Record<string, string> = {
    "all-completed": "when all have finished",
    "all-idle": "when all are idle",
    "any-error": "if one fails",
    "needs-attention": "if one needs a person",
    changed: "when one changes",
  };
  const work = new Latest<[Output<"queued">, Output<"watchers">]>(100);
  const revision = $derived(board.surroundings?.backlog.revision);

  const messages = $derived(work.value?.[0].messages ?? []);
  const waiting = $derived(messages.filter(({ status }) => status === "pending" || status === "dispatching"));
  const past = $derived(
    messages.filter(({ status }) => status !== "pending" && status !== "dispatching").reverse(),
  );
  const failed = $derived(past.filter(({ status }) => status === "failed").slice(0, RECENT));
  const unknown = $derived(past.filter(({ status }) => status === "unknown").slice(0, RECENT));
  const ended = $derived(
    past.filter(({ status }) => status !== "failed" && status !== "unknown").slice(0, RECENT),
  );
  const watchers = $derived(
    (work.value?.[1].watchers ?? []).filter(({ status }) => status === "active" || status === "pending"),
  );
  const name = (ref: string): string => board.card(ref)?.title ?? ref;

  $effect(() => {
    dependOn(revision);
    work.load(() => Promise.all([call("queued", { details: true }), call("watchers", {})]));
  });
</script>

{#snippet letters(title: string, list: typeof messages)}
  {#if list.length > 0}
    <h2 class="heading">{title}{list.length > MOST ? `, the first ${MOST} of ${list.length}` : ""}</h2>
    <ul class="group" aria-label={title}>
      {#each list.slice(0, MOST) as letter (letter.id)}<Letter {letter} {onopen} />{/each}
    </ul>
  {/if}
{/snippet}

<header class="bar" data-tauri-drag-region="deep"><h1>Outbox</h1></header>
<div class="scroll">
  {#if work.failure}
    <Empty title="The outbox cannot be read" text={work.failure.message} />
  {:else if work.value && messages.length + watchers.length === 0}
    <Empty
      title="Nothing is waiting"
      text="A message that you send with When idle waits here, and so do the watchers that your agents set on each other."
    />
  {:else}
    <div class="page down">
      <Waits {watchers} messages={waiting} {onopen} />
      {@render letters("Queued messages", waiting)}
      {@render letters("Failed", failed)}
      {@render letters("Not known to have run", unknown)}
      {#if watchers.length > 0}
        <h2 class="heading">Watchers{watchers.length > MOST ? `, ${MOST} of ${watchers.length}` : ""}</h2>
        <ul class="group" aria-label="Watchers">
          {#each watchers.slice(0, MOST) as { id, caller, refs, condition, status, expiresAt, errors } (id)}
            {const { kind, prompt } = $derived(condition as { kind: string; prompt?: string })}
            {const when = $derived(CONDITIONS[kind] ?? `when a model finds “${prompt ?? kind}”`)}
            <li class="across">
              <div class="grow">
                <p class="line">
                  {#if caller}Wakes <b>{name(caller)}</b>{:else}Records{/if}
                  {when}
                </p>
                <p class="small soft line">
                  {refs.map(name).join(", ")} · {status === "pending"
                    ? "fired, and about to wake it"
                    : `expires ${moment(expiresAt, now())}`}
                </p>
                {#each errors ?? [] as error (error)}<p class="failure text">{error.message}</p>{/each}
              </div>
              <Button label="Cancel this watcher" onclick={() => call("unwatch", { id })}>Cancel</Button>
            </li>
          {/each}
        </ul>
      {/if}
      {@render letters("Lately delivered or cancelled", ended)}
    </div>
  {/if}
</div>

<style>
  .page {
    max-width: 900px;
    margin: 0 auto;
    padding: 6px 20px 24px;
  }

  .page :global(h2) {
    margin-top: 12px;
  }

  li {
    gap: 12px;
  }

  b {
    font-weight: 500;
  }
</style>
