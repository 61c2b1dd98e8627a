// The Pico HSM's own firmware, as its project builds it for Linux. PICO_HSM_BIN names the program.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { scratch } from '../suite.ts';
import { requireIsolation } from './isolated.ts';
import { ASK_FOR_ATR, onMessage, send, VPCD_PORT } from './vpcd.ts';

const { PICO_HSM_BIN = '' } = process.env;
/** The program always connects to vpcd's usual port, so only one can be started at a time. */
const oneAtATime = pLimit(1);

export const withoutFirmware = () =>
  existsSync(PICO_HSM_BIN) ? undefined : "PICO_HSM_BIN does not name the Pico HSM firmware's Linux emulation";

export class PicoFirmware {
  readonly #folder = scratch();
  readonly #flash = join(this.#folder, 'memory.flash');
  #child;
  #socket;
  #ended;
  #onAnswer;

  /** Keeps the kernel from giving that port to an outgoing connection. The setting is the network namespace's own. */
  static reservePort() {
    requireIsolation();
    writeFileSync('/proc/sys/net/ipv4/ip_local_reserved_ports', String(VPCD_PORT));
  }

  async powerOn() {
    // The program listens on every address, and some builds keep a key in the home folder.
    requireIsolation();
    await oneAtATime(async () => {
      const server = createServer({ noDelay: true }).listen(VPCD_PORT, '127.0.0.1');
      try {
        await once(server, 'listening');
        this.#child = spawn(PICO_HSM_BIN, { cwd: this.#folder, env: { HOME: this.#folder }, stdio: 'ignore' });
        this.#ended = once(this.#child, 'exit').then(() => undefined);
        [this.#socket] = (await Promise.race([once(server, 'connection'), this.#ended])) ?? [];
      } finally {
        server.close();
      }
    });
    if (!this.#socket) throw new Error(`${PICO_HSM_BIN} ended before it connected`);
    this.#socket.on('error', () => undefined);
    onMessage(this.#socket, (answer) => this.#onAnswer(answer));
  }

  async powerOff() {
    // The firmware writes its flash after it has answered, and before it reads the next message.
    await this.answer(Buffer.of(ASK_FOR_ATR)).catch(() => undefined);
    this.#child.kill('SIGKILL');
    await this.#ended;
    this.#socket.destroy();
  }

  async answer(message) {
    const answered = new Promise((resolve) => (this.#onAnswer = resolve));
    send(this.#socket, message);
    if (message.length === 1 && message[0] !== ASK_FOR_ATR) return undefined;
    const answer = await Promise.race([answered, this.#ended]);
    if (!answer) throw new Error('the firmware has crashed');
    return answer;
  }

  save() {
    return existsSync(this.#flash) ? readFileSync(this.#flash) : undefined;
  }

  restore(saved) {
    if (saved) writeFileSync(this.#flash, saved);
    else rmSync(this.#flash, { force: true });
  }
}
