<!-- A queued message. -->
<script lang="ts">
  import { call, type Output } from "../lib/api";
  import { board } from "../lib/board.svelte";
  import { now } from "../lib/clock";
  import { say } from "../lib/toast.svelte";
  import { moment } from "../lib/words";
  import Button from "./Button.svelte";

  const { letter, onopen }: { letter: Output<"queued">["messages"][number]; onopen?: (ref: string) => void } =
    $props();

  const ENDINGS = {
    accepted: "Delivered",
    cancelled: "Cancelled",
    failed: "Failed",
    unknown: "Not known to have run",
    dispatching: "Being delivered",
    pending: "Queued",
  };
  const prompt = $derived((letter.request as { prompt?: string } | undefined)?.prompt ?? "");
  const sender = $derived(
    letter.externalCaller ?? (letter.caller && (board.card(letter.caller)?.title ?? letter.caller)),
  );
  const words = $derived(letter.waitingFor ? `Waiting for ${letter.waitingFor}` : ENDINGS[letter.status]);
</script>

<li class="across">
  <div class="grow">
    {#if onopen}
      <button type="button" class="line to" onclick={() => onopen(letter.ref)}>
        {board.card(letter.ref)?.title ?? letter.ref}
      </button>
    {/if}
    <p class="line text">{prompt.slice(0, 300)}</p>
    <p class="small soft">
      {[words, sender && `from ${sender}`, moment(letter.createdAt, now())].filter(Boolean).join(" · ")}
    </p>
    {#if letter.error}<p class="failure text">{letter.error.message}</p>{/if}
  </div>
  {#if letter.status === "pending"}
    <Button label="Cancel this message" onclick={() => call("unqueue", { id: letter.id })}>Cancel</Button>
  {:else if ["failed", "unknown", "cancelled"].includes(letter.status)}
    <Button onclick={() => call("copy", { text: prompt }).then(() => say("Copied."))}>Copy text</Button>
  {/if}
</li>

<style>
  li {
    gap: 12px;
  }

  .to {
    display: block;
    max-width: 100%;
    font-weight: 500;
  }
</style>
