<script lang="ts">
  import { call } from "../lib/api";
  import { answerKey, drafts } from "../lib/drafts.svelte";
  import { caps, command, isSubmit } from "../lib/keys";
  import type { Answering } from "./answering";
  import Button from "./Button.svelte";

  const { thread, request, ready, answer }: Answering & { thread: string } = $props();

  type Question = NonNullable<typeof request.questions>[number];
  const group = $props.id();
  const questions = $derived(request.questions ?? []);
  const picked = $state<Record<string, string[]>>({});

  const key = (question: Question): string => answerKey(thread, request.id, question.id);

  /** Where only one answer is taken, the user's own words go before a picked option. */
  function answersTo(question: Question): string[] {
    const own = drafts.get(key(question)).trim();
    const options = own && !question.multiSelect ? [] : (picked[question.id] ?? []);
    return own ? [...options, own] : options;
  }

  function pick(question: Question, label: string, on: boolean): void {
    const others = question.multiSelect ? (picked[question.id] ?? []).filter((other) => other !== label) : [];
    picked[question.id] = on ? [...others, label] : others;
  }

  const complete = $derived(
    questions.every((question) => question.optional === true || answersTo(question).length > 0),
  );

  async function submit(): Promise<void> {
    if (!complete) return;
    const pairs = questions.flatMap((question) =>
      answersTo(question).map((value) => `${question.id}=${value}`),
    );
    const keys = questions.map(key);
    await answer((target) => drafts.spend(keys, () => call("respond", { ...target, answer: pairs })));
  }

  function onkeydown(event: KeyboardEvent): void {
    if (!isSubmit(event)) return;
    event.preventDefault();
    void submit();
  }
</script>

{#each questions as question, number (question.id)}
  {const overruled = $derived(!question.multiSelect && drafts.get(key(question)).trim() !== "")}
  <div class="question down" role="group" aria-labelledby="{group}-{number}">
    <p class="text" id="{group}-{number}">
      {question.question}
      {#if question.optional}<span class="small soft">Optional</span>{/if}
    </p>
    {#each question.options as option, index (index)}
      {const shortcut = $derived(
        questions.length === 1 && index < 9 ? command(String(index + 1)) : undefined,
      )}
      <label class={["across", { overruled }]}>
        <input
          type={question.multiSelect ? "checkbox" : "radio"}
          name="{group}-{number}"
          aria-keyshortcuts={shortcut}
          disabled={overruled}
          checked={answersTo(question).includes(option.label)}
          onchange={(event) => pick(question, option.label, event.currentTarget.checked)}
          {onkeydown}
        />
        <span class="grow">
          {option.label}
          {#if option.description && option.description !== option.label}
            <span class="small soft">{option.description}</span>
          {/if}
        </span>
        {#if shortcut}<kbd class="soft" aria-hidden="true">{caps(shortcut)}</kbd>{/if}
      </label>
    {/each}
    {#if !question.optionsOnly}<input
        class="field"
        aria-label="Your own answer"
        placeholder={question.options.length > 0 ? "Or in your own words…" : "Your answer…"}
        bind:value={() => drafts.get(key(question)), (text) => drafts.set(key(question), text)}
        {onkeydown}
      />{/if}
  </div>
{/each}
<div class="across">
  <Button kind="primary" key="Enter" disabled={!ready || !complete} onclick={submit}>Answer</Button>
  {#if request.nonBlocking}<span class="small soft">The agent does not wait for this.</span>{/if}
</div>

<style>
  .question {
    gap: 5px;
  }

  label {
    align-items: baseline;
    gap: 8px;
    overflow-wrap: anywhere;
  }

  label input {
    position: relative;
    top: 2px;
  }

  .overruled {
    opacity: 0.5;
  }

  .field {
    margin-top: 2px;
  }
</style>
