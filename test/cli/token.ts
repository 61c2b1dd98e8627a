import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { DEV_PIN, softHsmIn } from '../../dev/softhsm.ts';
import { softHsmToken } from '../agent/store/real-token.ts';
import { plugin } from '../command.ts';
import { scratch } from '../suite.ts';

const blankToken = (folder = scratch()) => ({ folder, source: softHsmIn(folder) });

/** `kubectl hsm` in direct mode on a new SoftHSM token, working in the folder `cwd`. */
export async function directToken({ blank = false, cwd = scratch(), node } = {}) {
  const { folder: dir, source, serial } = blank ? blankToken() : await softHsmToken();
  const hsm = plugin(
    ['--module', source.library],
    {
      cwd,
      env: { ...source.env, HSM_PIN: DEV_PIN, XDG_STATE_HOME: dir },
    },
    node,
  );
  const files = () =>
    readdirSync(join(dir, 'store'), { recursive: true }).filter((file) => /-[0-9a-f]+\.object$/.test(file));
  const objects = () =>
    files()
      .toSorted()
      .map((file) => readFileSync(join(dir, 'store', file), 'base64'));
  return { hsm, serial, source, dir, cwd, objects };
}
