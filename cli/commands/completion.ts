import { Argument, type CommandUnknownOpts, type Option } from '@commander-js/extra-typings';
import { emit } from '../output.ts';
import { withPool } from '../backend/with-pool.ts';
import type { Plugin } from '../plugin.ts';

/** kubectl's protocol: a line per word, then a number. 4 says not to offer files, and 0 to offer them. */
const [NO_FILES, FILES] = [':4', ':0'];
const PATIENCE_MS = 5000;

const SCRIPTS = {
  bash: `_kubectl_hsm() {
  mapfile -t COMPREPLY < <(kubectl-hsm __complete "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | grep -v '^:')
}
complete -o default -F _kubectl_hsm kubectl-hsm`,
  zsh: `#compdef kubectl-hsm
_kubectl_hsm() {
  compadd -- \${(f)"$(kubectl-hsm __complete "\${(@)words[2,CURRENT]}" 2>/dev/null | grep -v '^:')"} || _files
}
compdef _kubectl_hsm kubectl-hsm`,
  fish: `complete -c kubectl-hsm -a '(kubectl-hsm __complete (commandline -opc)[2..-1] (commandline -ct | string collect --allow-empty) 2>/dev/null | string match -v ":*")'`,
  powershell: `Register-ArgumentCompleter -Native -CommandName kubectl-hsm -ScriptBlock {
  param($word, $ast)
  $typed = @($ast.CommandElements | Select-Object -Skip 1 | ForEach-Object { "$_" })
  if (-not $word) { $typed += '' }
  kubectl-hsm __complete @typed 2>$null | Where-Object { $_ -notlike ':*' }
}`,
};

async function candidates(plugin: Plugin, typed: string[], word: string): Promise<string[]> {
  let command: CommandUnknownOpts = plugin;
  let awaiting: Option | undefined;
  let operands = 0;
  const options = (): Option[] => [...command.options, ...plugin.options].filter(({ hidden }) => !hidden);
  for (const each of typed) {
    const subcommand = command.commands.find((known) => known.name() === each);
    if (awaiting) awaiting = undefined;
    else if (each.startsWith('-'))
      awaiting = options().find(({ long, short, required }) => required && [long, short].includes(each));
    else if (subcommand) command = subcommand;
    else operands++;
  }
  if (awaiting) return awaiting.argChoices ?? [];
  if (word.startsWith('-')) return options().flatMap(({ long }) => long ?? []);
  if (command.commands.length > 0) return command.commands.map((known) => known.name());
  const argument =
    command.registeredArguments[operands] ?? command.registeredArguments.find(({ variadic }) => variadic);
  if (typed.includes('--') || !['path', 'source', 'target'].includes(argument?.name() ?? ''))
    return argument?.argChoices ?? [];
  plugin.parseOptions(typed);
  // A key press must never cost a token a try of its PIN.
  return plugin.opts().module ? [] : withPool(plugin.opts(), async (pool) => (await pool.list()).secrets);
}

/** Prints what the last of `words` could become, and ends the process. */
export async function complete(plugin: Plugin, words: string[]): Promise<never> {
  setTimeout(() => process.exit(), PATIENCE_MS);
  const word = words.at(-1) ?? '';
  // Options from the environment are read only by a parse.
  for (const option of plugin.options) {
    const value = option.envVar && process.env[option.envVar];
    if (value) plugin.setOptionValue(option.attributeName(), value);
  }
  const found = await candidates(plugin, words.slice(0, -1), word).catch(() => []);
  const lines = [...found.filter((candidate) => candidate.startsWith(word)), found.length > 0 ? NO_FILES : FILES];
  await emit(`${lines.join('\n')}\n`);
  return process.exit();
}

export function addCompletionCommands(plugin: Plugin): void {
  plugin
    .command('completion')
    .description("print a shell's completion script for kubectl-hsm; `kubectl hsm` completes through kubectl's own")
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish', 'powershell'] as const))
    .action((shell) => emit(`${SCRIPTS[shell]}\n`));
}
