import { Fault } from '../api/fault.ts';
import type { PoolToken } from '../api/wire/rest.ts';
import { forcedForgetRisk } from '../platform/pool/view.ts';
import type { Pool } from './backend/pool.ts';
import { ask } from './input/prompt.ts';

const isNamed = ({ serialNumber, tokenId }: PoolToken, name: string): boolean => [serialNumber, tokenId].includes(name);
const serialsOf = (tokens: PoolToken[]): string[] => tokens.flatMap(({ serialNumber }) => serialNumber ?? []);

export async function confirm(risk: string, question: string): Promise<void> {
  if (!process.stdin.isTTY) {
    const fix = 'There is no terminal to ask on, so nothing was changed; add --force to go ahead';
    throw new Fault('InvalidInput', `${risk} ${fix}`);
  }
  process.stderr.write(`${risk}\n`);
  if (!/^y(es)?$/i.test((await ask(`${question} [y/N] `))?.trim() ?? ''))
    throw new Fault('InvalidInput', 'nothing was changed');
}

/** The agent refuses an unforced request too, in case the majority is lost after this has looked. */
export async function forgetToken(pool: Pool, serial: string, force: boolean): Promise<void> {
  const { tokens, quorate } = await pool.tokens();
  const members = tokens.filter(({ member }) => member);
  const away = members.filter(({ health }) => health === 'Missing');
  const asks = !force && !quorate && away.some((token) => isNamed(token, serial));
  if (asks) await confirm(forcedForgetRisk(members.length - away.length, serialsOf(away)), `Forget token ${serial}?`);
  await pool.changeMembers('forget', serial, force || asks);
}

export async function usePool(pool: Pool, serial: string, force: boolean): Promise<void> {
  const { tokens } = await pool.tokens();
  const members = serialsOf(tokens.filter(({ member }) => member));
  if (!force && members.length > 0 && tokens.some((token) => token.health === 'Foreign' && isNamed(token, serial))) {
    const risk = `The HSMDevice will stop serving the secrets and identities of the pool of ${members.join(', ')}, which stay on those tokens.`;
    await confirm(risk, `Change to the pool of token ${serial}?`);
  }
  await pool.changeMembers('use', serial);
}
