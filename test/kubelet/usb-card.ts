// A Pico HSM on the node: its firmware where PICO_HSM_BIN names it, and else its SIMULATION. The machine has no USB bus,
// so a Pod is given a FAKE one in sysfs, and its pcscd reaches the card through the virtual reader vpcd.
import { execFileSync } from 'node:child_process';
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { PicoCard } from '../devices/pico-card.ts';
import { CHIPS } from '../devices/pico-rig.ts';
import { attributesOf } from '../devices/usb-testbed.ts';
import { dir } from './cluster.ts';

const [READER_PORT, RELAY_PORT] = [36000, 36100];
const [BUS, READERS] = [join(dir, 'sys-bus'), join(dir, 'readers')];
const OTHER_CARD = { vendorId: '1050', productId: '0407' };

export const chip = CHIPS.firmware.lacks() ? CHIPS.simulation : CHIPS.firmware;
export const nodeAt = (address) => `/dev/bus/usb/001/${String(address).padStart(3, '0')}`;

function show(device, port, address) {
  const [partial, folder] = [join(BUS, 'partial'), join(BUS, `usb/devices/1-${port}`)];
  mkdirSync(partial);
  for (const [name, value] of Object.entries(attributesOf(device, port, address)))
    if (value !== undefined) writeFileSync(join(partial, name), `${value}\n`);
  rmSync(folder, { recursive: true, force: true });
  renameSync(partial, folder);
}

export class UsbCard {
  /** For an HSMDevice's `agent.mounts`. */
  mounts = [
    { mountPath: '/sys/bus', hostPath: BUS },
    { mountPath: '/etc/reader.conf.d', hostPath: READERS },
  ];
  /** The address of the Pod whose reader the card is in. */
  podIp = '127.0.0.1';
  #card = new PicoCard(new chip.Chip(), 'E66138935F2D4A2B', RELAY_PORT);
  #address = 2;
  #relay = createServer({ noDelay: true }, (card) => {
    const reader = connect({ host: this.podIp, port: READER_PORT, noDelay: true, timeout: 2000 });
    reader.on('timeout', () => reader.connecting && reader.destroy());
    pipeline(card, reader, card, () => card.destroy());
  });

  /** It is at 001/002, and a card of another maker at 001/003. */
  async plug() {
    for (const folder of [join(BUS, 'usb/devices'), READERS]) mkdirSync(folder, { recursive: true });
    const driver = '/usr/lib/pcsc/drivers/serial/libifdvpcd.so';
    const port = `0x${READER_PORT.toString(16)}`;
    const reader = `FRIENDLYNAME "${this.#card.reader}"\nDEVICENAME /dev/null:${port}\nLIBPATH ${driver}\nCHANNELID ${port}\n`;
    writeFileSync(join(READERS, 'vpcd'), reader);
    show(this.#card.usb, 1, this.#address);
    show(OTHER_CARD, 2, 3);
    this.#relay.listen(RELAY_PORT, '127.0.0.1');
    await this.#card.initialise();
    await this.#card.plug();
  }

  async replug(address) {
    await this.#card.unplug();
    rmSync(nodeAt(this.#address));
    execFileSync('cp', ['-a', '/dev/null', nodeAt((this.#address = address))]);
    show(this.#card.usb, 1, address);
    await this.#card.plug();
  }

  async close() {
    await this.#card.unplug();
    this.#relay.close();
  }
}
