// Pico HSMs behind the real pcscd and OpenSC. Each suite runs twice: on the firmware, and on its SIMULATION.
import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { eventually, scratch } from '../suite.ts';
import { coverWithTmpfs, isolatedSuite, lacking } from './isolated.ts';
import { PicoCard } from './pico-card.ts';
import { PicoFirmware, withoutFirmware } from './pico-firmware.ts';
import { SimulatedPico } from './simulated-pico.ts';
import { withoutOpenSc } from './smartcard-hsm.ts';

export { PIN, SO_PIN } from './pico-card.ts';
export { OPENSC } from './smartcard-hsm.ts';

const READERS = '/etc/reader.conf.d';
/** They differ only in the part that is cut from a slot's description. */
const USB_SERIALS = ['E66138935F2D4A2B', 'E66138935F2D4A7C'];
/** Below the ports that the kernel gives to outgoing connections, and those that a local stack takes. */
const FIRST_PORT = 14000;

export const CHIPS = {
  simulation: { name: 'a SIMULATED Pico HSM', Chip: SimulatedPico, lacks: () => undefined },
  firmware: { name: "the Pico HSM's firmware", Chip: PicoFirmware, lacks: withoutFirmware },
};

export const withoutRig = (chip) => chip.lacks() ?? withoutOpenSc() ?? lacking('opensc', 'opensc-tool');

export class PicoRig {
  #pcscd;

  /** Two cards, blank and unplugged. Any pcscd that starts after `installReaders` has a reader for each. */
  constructor(chip) {
    this.chip = chip;
    this.cards = USB_SERIALS.map((serial, at) => new PicoCard(new chip.Chip(), serial, FIRST_PORT + 2 * at));
  }

  installReaders() {
    const driver = /^LIBPATH\s+(\S+)/m.exec(readFileSync(join(READERS, 'vpcd'), 'utf8'))[1];
    coverWithTmpfs(READERS);
    this.chip.Chip.reservePort?.();
    const readers = this.cards.map(({ reader }, at) => {
      // vpcd keeps one reader's state for each copy of itself. It adds a second slot, on the next port, which stays empty.
      const [copy, port] = [join(scratch(), 'vpcd.so'), `0x${(FIRST_PORT + 2 * at).toString(16)}`];
      copyFileSync(driver, copy);
      return `FRIENDLYNAME "${reader}"\nDEVICENAME /dev/null:${port}\nLIBPATH ${copy}\nCHANNELID ${port}\n`;
    });
    writeFileSync(join(READERS, 'vpcd'), readers.join('\n'));
  }

  /** The host's pcscd. Under USB discovery the agent starts its own instead. */
  async startPcscd() {
    const polkit = spawnSync('pcscd', ['--help'], { encoding: 'utf8' }).stdout.match(/--disable-polkit/) ?? [];
    this.#pcscd = spawn('pcscd', ['--foreground', ...polkit], { stdio: 'ignore' });
    await eventually(async () => {
      const { stdout } = await promisify(execFile)('opensc-tool', ['--list-readers']);
      return this.cards.every(({ reader }) => stdout.includes(reader));
    });
  }

  async stopPcscd() {
    this.#pcscd.kill('SIGTERM');
    await once(this.#pcscd, 'exit');
  }

  /** Makes both cards blank and unplugged again. */
  async reset() {
    await Promise.all(this.cards.map((card) => card.reset()));
  }
}

/**
 * Calls `define(test, rig)` for each chip, and runs the suites. `file` is the caller's URL. Options: `pcscd: false`
 * starts none, `wrapper` is as for `isolatedSuite`, and `missing` says what else the host lacks.
 */
export function picoSuites(name, file, define, { pcscd = true, wrapper = [], missing, chips = CHIPS } = {}) {
  for (const chip of Object.values(chips)) {
    const test = isolatedSuite(`${name}, on ${chip.name}`, file, wrapper);
    const rig = new PicoRig(chip);
    test.before(async () => {
      rig.installReaders();
      if (pcscd) await rig.startPcscd();
    });
    define(test, rig);
    test.run(withoutRig(chip) ?? missing);
  }
}
