<script lang="ts">
  import { projectsOf } from "../desk/scope";
  import { call, type Attention } from "../lib/api";
  import { board } from "../lib/board.svelte";
  import Button from "../parts/Button.svelte";
  import Menu from "../parts/Menu.svelte";
  import { Arrangements } from "./arrangements.svelte";
  import Connect from "./Connect.svelte";
  import JevKey from "./JevKey.svelte";
  import Machines from "./Machines.svelte";
  import Offers from "./Offers.svelte";
  import Pair from "./Pair.svelte";
  import Setting from "./Setting.svelte";
  import Shortcut from "./Shortcut.svelte";

  const KINDS: [Attention, string][] = [
    ["approval", "Approvals"],
    ["input", "Questions"],
    ["plan", "Plans"],
    ["failed", "Failures"],
    ["unknown", "Threads that need a look in T3"],
    ["done", "Finishes"],
    ["silent", "Long silences"],
  ];
  const arrangements = new Arrangements();
  const projects = $derived(projectsOf(board.machines));
  const mute = (project: string, on: boolean): Promise<void> =>
    arrangements.change({ change: "mute", project, on });

  void arrangements.load();
</script>

<svelte:window onfocus={() => arrangements.load()} />

<header class="bar" data-tauri-drag-region="deep"><h1>Settings</h1></header>
<div class="scroll">
  {#if arrangements.now}
    {const { preferences, shortcutProblem, stateDirectory, version } = $derived(arrangements.now)}
    {const audible = $derived(projects.filter(({ key }) => !preferences.muted.includes(key)))}
    <div class="page down">
      <h2>Machines</h2>
      <div class="group">
        <Machines editable />
      </div>
      <h2>Add machines</h2>
      <div class="group">
        <Connect />
        <Pair />
        <Setting
          name="By hand"
          note="Name other T3 homes and addresses in config.json. Changes apply as you save."
        >
          <Button onclick={() => arrangements.change({ change: "editConfig" })}>Edit config.json…</Button>
        </Setting>
      </div>

      <h2>General</h2>
      <div class="group">
        <Offers {arrangements} />
        <Setting name="Shortcut for the tray window" problem={shortcutProblem}>
          <Shortcut
            keys={preferences.shortcut}
            onchange={(keys: string) => arrangements.change({ change: "shortcut", keys })}
          />
        </Setting>
        <Setting
          name="Keep awake while threads work"
          note="The display can still sleep, and closing the lid still puts the computer to sleep."
          on={preferences.keepAwake}
          onswitch={(on: boolean) => arrangements.change({ change: "keepAwake", on })}
        />
      </div>

      <h2>Notify me of</h2>
      <div class="group">
        {#each KINDS as [kind, name] (kind)}
          <Setting
            {name}
            on={!preferences.unwanted.includes(kind)}
            onswitch={(on: boolean) => arrangements.change({ change: "notify", kind, on })}
          />
        {/each}
        <Setting
          name="Running threads that change the same file"
          on={preferences.notifyOverlaps}
          onswitch={(on: boolean) => arrangements.change({ change: "notifyOverlaps", on })}
        />
      </div>

      <h2>Muted projects</h2>
      <div class="group">
        {#each preferences.muted as key (key)}
          {const name = $derived(projects.find((project) => project.key === key)?.title ?? key)}
          <Setting {name}>
            <Button label="Unmute {name}" onclick={() => mute(key, false)}>Unmute</Button>
          </Setting>
        {/each}
        <Setting
          name="Mute a project"
          note="It makes no notifications on any machine, and still shows in the inbox."
        >
          <Menu
            label="Mute a project"
            disabled={audible.length === 0}
            choices={audible.map(({ key, title }) => ({ label: title, run: () => mute(key, true) }))}
          >
            Choose…
          </Menu>
        </Setting>
      </div>

      <h2>Jev</h2>
      <div class="group"><JevKey /></div>

      <p class="across small soft about">
        <span class="grow text">
          t3threads {version} keeps its data in {stateDirectory}. The log there says why each notification was
          shown or held.
        </span>
        <Button kind="plain" onclick={() => call("go", { view: "welcome" })}>What it reads…</Button>
      </p>
    </div>
  {/if}
</div>

<style>
  .page {
    max-width: 680px;
    margin: 0 auto;
    padding: 4px 20px 28px;
  }

  h2,
  .about {
    margin: 14px 0 0 12px;
  }
</style>
