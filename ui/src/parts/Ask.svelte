<!--
  The request or plan that a thread wants an answer to.

  It keeps to the one that it first showed. If that is answered elsewhere, the next does not take
  its place unasked, so a click or a key meant for one can never answer another.
-->
<script lang="ts">
  import { call, type Card } from "../lib/api";
  import { Attempt } from "../lib/attempt.svelte";
  import Approval from "./Approval.svelte";
  import Button from "./Button.svelte";
  import Failure from "./Failure.svelte";
  import Questions from "./Questions.svelte";

  const { card, onanswered }: { card: Card; onanswered?: () => void } = $props();

  /** A double click, or a click that was on its way, is over by then. */
  const ARMING_MS = 500;
  const attempt = new Attempt();
  let pinned = $state<string>();
  let armed = $state<string>();
  let answered = $state<string[]>([]);

  const requests = $derived((card.ask?.requests ?? []).filter(({ id }) => !answered.includes(id)));
  const openPlan = $derived(answered.includes(card.ask?.plan?.id ?? "") ? undefined : card.ask?.plan);
  const first = $derived(requests[0]?.id ?? openPlan?.id);
  const request = $derived(requests.find(({ id }) => id === pinned));
  const plan = $derived(openPlan?.id === pinned ? openPlan : undefined);
  const ready = $derived(armed === pinned && !attempt.busy);

  $effect.pre(() => {
    pinned ??= first;
  });

  $effect(() => {
    const id = pinned;
    const timer = setTimeout(() => (armed = id), ARMING_MS);
    return () => clearTimeout(timer);
  });

  async function answer(
    send: (target: { thread: string; request: string }) => Promise<unknown>,
  ): Promise<void> {
    const [id, more, done] = [pinned, requests.length > 1, onanswered];
    if (!id || !ready || !(await attempt.run(() => send({ thread: card.ref, request: id })))) return;
    answered.push(id);
    pinned = undefined;
    if (!more) done?.();
  }
</script>

{#if request ?? plan ?? first ?? attempt.failure ?? (card.attention === "approval" || card.attention === "input")}
  <div class="ask down">
    {#if request}
      {#key request.id}
        {#if request.onlyInT3}
          {#if request.reason}<p class="text">{request.reason}</p>{/if}
          <p class="small soft">Only T3 itself can take the answer. Open the thread there.</p>
        {:else if request.questions?.length}
          <Questions thread={card.ref} {request} {ready} {answer} />
        {:else}
          <Approval {request} {ready} {answer} />
        {/if}
      {/key}
      {#if requests.length > 1}<p class="small soft">{requests.length - 1} more after this one.</p>{/if}
    {:else if plan}
      <!-- svelte-ignore a11y_no_noninteractive_tabindex (the keys must be able to scroll it) -->
      <div class="plan" role="region" aria-label="Plan" tabindex="0">
        {#await import("./Markdown.svelte") then { default: Markdown }}<Markdown text={plan.text} />{/await}
      </div>
      <div class="across">
        <Button
          kind="primary"
          key="Enter"
          disabled={!ready}
          onclick={() => answer((target) => call("approve", target))}
        >
          Approve plan
        </Button>
        <span class="small soft">Or reply with what to change.</span>
      </div>
    {:else if first && !attempt.busy}
      <p class="across small soft">
        <span class="grow">That was answered elsewhere. The thread asks something new.</span>
        <Button key="J" onclick={() => ([pinned, attempt.failure] = [first, undefined])}>Show it</Button>
      </p>
    {:else if card.attention && !card.ask}
      <p class="small soft">Reading what it asks…</p>
    {:else if card.ask?.requests.length === 0 && !attempt.failure}
      <p class="small soft">T3 does not say what it asks. Open it in T3, or dismiss it.</p>
    {/if}
    <Failure of={attempt.failure} />
  </div>
{/if}

<style>
  .plan {
    max-height: 220px;
    padding: 8px 10px;
    overflow: hidden auto;
    border-radius: 7px;
    background: var(--ground);
    box-shadow: inset 0 0 0 1px var(--line);
  }
</style>
