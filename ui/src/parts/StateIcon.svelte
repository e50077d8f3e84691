<!-- A thread's state by shape as well as colour. -->
<script lang="ts">
  import Archive from "@lucide/svelte/icons/archive";
  import Circle from "@lucide/svelte/icons/circle";
  import CircleAlert from "@lucide/svelte/icons/circle-alert";
  import CircleCheck from "@lucide/svelte/icons/circle-check";
  import CircleDashed from "@lucide/svelte/icons/circle-dashed";
  import CircleStop from "@lucide/svelte/icons/circle-stop";
  import CircleX from "@lucide/svelte/icons/circle-x";
  import ClockAlert from "@lucide/svelte/icons/clock-alert";
  import CloudOff from "@lucide/svelte/icons/cloud-off";
  import Hand from "@lucide/svelte/icons/hand";
  import Hourglass from "@lucide/svelte/icons/hourglass";
  import ListChecks from "@lucide/svelte/icons/list-checks";
  import Question from "@lucide/svelte/icons/message-circle-question-mark";
  import type { Card } from "../lib/api";
  import { board } from "../lib/board.svelte";
  import { now } from "../lib/clock";
  import { state } from "../lib/words";

  const { card }: { card: Card } = $props();

  const LOOKS = {
    approval: [Hand, "amber"],
    input: [Question, "amber"],
    plan: [ListChecks, "amber"],
    silent: [ClockAlert, "amber"],
    unknown: [CircleAlert, "amber"],
    failed: [CircleX, "red"],
    done: [CircleCheck, "green"],
    running: [CircleDashed, "blue"],
    waiting: [Hourglass, "blue"],
    error: [CircleX, "faint"],
    interrupted: [CircleStop, "faint"],
    archived: [Archive, "faint"],
    completed: [CircleCheck, "faint"],
    idle: [Circle, "faint"],
    deleted: [Circle, "faint"],
    offline: [CloudOff, "faint"],
  } as const;

  const live = $derived(board.isLive(card));
  const [Icon, colour] = $derived(LOOKS[live ? (card.attention ?? card.status) : "offline"]);
  const label = $derived(live ? state(card, now()) : "Its machine is offline");
</script>

<span role="img" aria-label={label} title={label} style:color="var(--{colour})"><Icon size={16} /></span>

<style>
  span {
    display: flex;
  }
</style>
