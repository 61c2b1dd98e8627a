// One card in one virtual reader: a relay between vpcd and a chip, which counts commands and injects faults.
import { execFile } from 'node:child_process';
import { connect } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import { promisify } from 'node:util';
import pLimit from 'p-limit';
import * as assert from 'uvu/assert';
import { eventually } from '../suite.ts';
import * as apdu from './apdu.ts';
import { onMessage, send } from './vpcd.ts';

const { FILES, INS, SW } = apdu;
export const PIN = '648219';
export const SO_PIN = '3537363231383830';

/**
 * The chip is the firmware or the simulation. Both have `powerOn()`, `powerOff()`, `answer(message)`, which fails once
 * the chip has crashed, and, while the power is off, `save()` and `restore(saved)`.
 */
export class PicoCard {
  /** The commands that have come from pcscd since `resetCounts`, parsed. A read or write names its `file`. */
  commands = [];
  /** How long the card takes over each command. */
  delayMs = 0;
  /** While true, each write is refused with 6A84. */
  full = false;
  /** Sees each command before the card does. It may be async, and may answer in its place with a status word. */
  onCommand;
  /** Whether the chip has crashed since it was plugged in. */
  crashed = false;
  readonly #chip;
  readonly #port;
  readonly #turns = pLimit(1);
  #nextWrite;
  #selected;
  #socket;
  #powered = false;

  constructor(chip, usbSerial, port) {
    this.#chip = chip;
    this.#port = port;
    this.usbSerial = usbSerial;
    /** As libccid names it. pcscd adds the reader's number and the slot's, such as " 00 00". */
    this.reader = `Pol Henarejos Pico Key [Pico Key CCID Interface] (${usbSerial})`;
    /** For the simulated USB bus. */
    this.usb = { vendorId: '2e8a', productId: '10fd', manufacturer: 'Pol Henarejos', product: 'Pico Key' };
    this.usb.serial = usbSerial;
  }

  get apdus() {
    return this.commands.length;
  }

  /** How often a PIN was offered. A question about the PIN's state is not a login. */
  get logins() {
    return this.commands.filter(({ ins, data }) => ins === INS.verify && data.length > 0).length;
  }

  resetCounts() {
    this.commands = [];
  }

  /** The next write to a file of this kind gets `status`, and does not reach the card. */
  refuseNextWrite(status, kind = FILES.value) {
    this.#nextWrite = { kind, apply: () => apdu.twoBytes(status) };
  }

  /** The card gets half of the next write to a file of this kind, and so reports success. */
  truncateNextWrite(kind = FILES.value) {
    const apply = ({ file, data }) => {
      const { 54: offset, 53: bytes } = apdu.fields(data);
      return this.#chip.answer(apdu.writeFile(file, bytes.subarray(0, bytes.length >> 1), offset.readUInt16BE()));
    };
    this.#nextWrite = { kind, apply };
  }

  /** Whether a fault of the two above has yet to happen. */
  get faultPending() {
    return this.#nextWrite !== undefined;
  }

  /** Resolves once pcscd, if one runs, has seen the card. The card stays in its reader when pcscd restarts. */
  async plug() {
    await this.#powerOn();
    if (!this.#socket) this.#connect();
    await this.#pcscdShows('Yes');
  }

  /** Cuts the power, and resolves once pcscd, if one runs, has seen that. The reader stays, empty. */
  async unplug() {
    this.#disconnect();
    await this.#powerOff();
    await this.#pcscdShows('No');
  }

  /** Sends a command past pcscd, the counts and the faults. Selecting the applet logs every program out. */
  async send(command) {
    await this.#powerOn();
    return apdu.parseAnswer(await this.#turns(() => this.#chip.answer(command)));
  }

  /** Erases the card and sets its PINs, as `sc-hsm-tool --initialize` does without a label. */
  async initialise(pin = PIN, soPin = SO_PIN) {
    const settings = [
      apdu.tlv('80', [0, 1]),
      apdu.tlv('81', pin),
      apdu.tlv('82', apdu.hex(soPin)),
      apdu.tlv('91', [3]),
    ];
    const initialise = apdu.command(INS.initialise, 0, Buffer.concat(settings));
    for (const command of [apdu.selectApplet(), initialise, apdu.selectApplet()])
      assert.is((await this.send(command)).status, SW.ok);
  }

  /** Unplugs the card, and resolves to a copy of its flash. */
  async save() {
    await this.unplug();
    return this.#chip.save();
  }

  /** Unplugs the card, clears its faults and counts, and gives it a saved flash, or else that of a new card. */
  async reset(saved) {
    await this.unplug();
    this.#chip.restore(saved);
    this.#nextWrite = undefined;
    Object.assign(this, { commands: [], delayMs: 0, full: false, onCommand: undefined });
  }

  #powerOn() {
    return this.#turns(async () => {
      if (this.#powered) return;
      await this.#chip.powerOn();
      this.#powered = true;
      this.crashed = false;
    });
  }

  #powerOff() {
    return this.#turns(async () => {
      if (this.#powered) await this.#chip.powerOff();
      this.#powered = false;
    });
  }

  #connect() {
    const socket = (this.#socket = connect({ host: '127.0.0.1', port: this.#port, noDelay: true }));
    socket.on('error', () => undefined);
    socket.on('close', () => setTimeout(() => this.#socket === socket && this.#connect(), 50).unref());
    onMessage(socket, (message) => void this.#relay(socket, message));
  }

  #disconnect() {
    this.#socket?.destroy();
    this.#socket = undefined;
  }

  async #relay(socket, message) {
    const command = message.length > 1 ? apdu.parseCommand(message) : undefined;
    if (command) this.#record(command);
    if (command && this.delayMs > 0) await delay(this.delayMs);
    const status = command && (await this.onCommand?.(command));
    await this.#turns(async () => {
      if (this.#socket !== socket) return;
      try {
        const answer = await (typeof status === 'number' ? apdu.twoBytes(status) : this.#answer(message, command));
        if (answer) send(socket, answer);
      } catch {
        this.crashed = true;
        this.#disconnect();
      }
    });
  }

  /** OpenSC names a file when it selects or creates it, and from then on gives the id 0. */
  #record(command) {
    const { ins, data, file } = command;
    if (ins === INS.select && data.length === 2) this.#selected = data.readUInt16BE();
    if (ins === INS.update && file !== 0) this.#selected = file;
    if (ins === INS.update || ins === INS.read) command.file ||= this.#selected;
    this.commands.push(command);
  }

  #answer(message, command) {
    if (command?.ins !== INS.update) return this.#chip.answer(message);
    if (this.full) return apdu.twoBytes(SW.full);
    const fault = this.#nextWrite;
    if (fault?.kind !== command.file >> 8 || !apdu.fields(command.data)[53]?.length) return this.#chip.answer(message);
    this.#nextWrite = undefined;
    return fault.apply(command);
  }

  #pcscdShows(presence) {
    return eventually(async () => {
      // Listing readers sends no command to a card.
      const { stdout } = await promisify(execFile)('opensc-tool', ['--list-readers']).catch((error) => error);
      const line = stdout.split('\n').find((each) => each.includes(this.reader));
      return line === undefined || line.includes(` ${presence} `);
    });
  }
}
