// A SIMULATION of a SmartCard-HSM such as the Nitrokey HSM, for the real OpenSC and pcscd to drive through the virtual
// reader vpcd. It was written from OpenSC's driver. simulated-pico.ts adds what the Pico HSM's firmware does otherwise.
import { createECDH } from 'node:crypto';
import { connect } from 'node:net';
import { libraryOf } from '../../agent/discovery/modules.ts';
import { APPLET, fields, FILES, hex, INS, parseCommand, SW, tlv, twoBytes } from './apdu.ts';
import { lacking } from './isolated.ts';
import { ASK_FOR_ATR, onMessage, send, VPCD_PORT } from './vpcd.ts';

const ATR = hex('3BFE1800008131FE458031815448534D31738021408107FA');
export const [DEVICE_KEY, DEVICE_CERTIFICATE] = [0xcc00, 0x2f02];
export const [TRIES, SO_TRIES] = [3, 15];
/** OpenSC knows a curve by its prime. */
const P256_PRIME = hex((2n ** 256n - 2n ** 224n + 2n ** 192n + 2n ** 96n - 1n).toString(16));
const METHODS = new Map(Object.entries(INS).map(([name, code]) => [code, name]));

/** OPENSC_MODULE names another build than the system's. */
export const OPENSC = libraryOf(process.env.OPENSC_MODULE);

export const withoutOpenSc = () =>
  lacking('opensc-pkcs11, pcscd and vsmartcard-vpcd', OPENSC.replace(/^\/?/, '/'), 'pcscd', '/etc/reader.conf.d/vpcd');

/** A card-verifiable certificate. OpenSC does not check its signature. */
const certificate = (holder, ...key) =>
  tlv(
    '7f21',
    tlv('7f4e', tlv('5f29', [0]), tlv('42', 'UTCA00001'), tlv('7f49', ...key), tlv('5f20', holder)),
    tlv('5f37', Buffer.alloc(64, 1)),
  );

/** The device's own key and certificate, as files. The serial number is the holder, less its last five digits. */
export function deviceFiles(holder) {
  const key = createECDH('prime256v1');
  const publicKey = [tlv('06', hex('04007f00070202020203')), tlv('81', P256_PRIME), tlv('86', key.generateKeys())];
  return [
    [DEVICE_KEY, key.getPrivateKey()],
    [DEVICE_CERTIFICATE, certificate(holder, ...publicKey)],
  ];
}

/** Each instruction is the method of its name in INS. It gives a status word, or the data of a success. */
export class SimulatedCard {
  holder = 'DESIM00000100000';
  /** By file id. A file is replaced, never edited, so a copy of the map is a snapshot of the card. */
  files = new Map(deviceFiles(this.holder));
  /** The published size of a SmartCard-HSM's memory. */
  memory = 76_000;
  pin;
  soPin;
  tries = TRIES;
  soTries = SO_TRIES;
  commands = 0;
  /** Called after each command that changed a file. */
  onChange;
  loggedIn = false;
  selected;
  #socket;
  #inserted = false;

  /** With no PIN it is a card that has never been initialised. */
  constructor({ pin, soPin = '3537363231383830' } = {}) {
    Object.assign(this, { pin: pin && Buffer.from(pin), soPin: pin && hex(soPin) });
  }

  /** Keeps the card in vpcd's first reader, whenever pcscd runs. */
  insert() {
    this.#inserted = true;
    const socket = (this.#socket = connect({ host: '127.0.0.1', port: VPCD_PORT, noDelay: true }));
    socket.on('error', () => undefined);
    socket.on('close', () => setTimeout(() => this.#inserted && this.#socket === socket && this.insert(), 50).unref());
    onMessage(socket, (message) => {
      const answer = this.answer(message);
      if (answer) send(socket, answer);
    });
    return this;
  }

  remove() {
    this.#inserted = false;
    this.loggedIn = false;
    this.#socket?.destroy();
  }

  answer(message) {
    if (message.length === 1) return message[0] === ASK_FOR_ATR ? ATR : this.onReset();
    this.commands++;
    return this.perform(parseCommand(message));
  }

  onReset() {
    this.loggedIn = false;
  }

  perform(command) {
    const result = this[METHODS.get(command.ins)]?.(command) ?? SW.unknown;
    return Buffer.isBuffer(result) ? Buffer.concat([result, twoBytes(SW.ok)]) : twoBytes(result);
  }

  store(id, content) {
    const others = [...this.files].reduce((sum, [other, { length }]) => sum + (other === id ? 0 : length), 0);
    if (others + content.length > this.memory) return SW.full;
    this.files.set(id, content);
    this.onChange?.();
    return SW.ok;
  }

  checkPin(pin) {
    if (this.tries === 0) return SW.locked;
    this.loggedIn = pin.equals(this.pin);
    this.tries = this.loggedIn ? TRIES : this.tries - 1;
    return this.loggedIn ? SW.ok : SW.triesLeft + this.tries;
  }

  checkSoPin(soPin) {
    this.soTries = soPin.equals(this.soPin) ? SO_TRIES : this.soTries - 1;
    return this.soTries === SO_TRIES ? SW.ok : SW.triesLeft + this.soTries;
  }

  select({ p1, data }) {
    if (p1 === 4) {
      if (!data.equals(APPLET)) return SW.noFile;
      this.loggedIn = false;
      return this.describeApplet();
    }
    const id = data.length === 2 ? data.readUInt16BE() : undefined;
    if (!this.files.has(id)) return SW.noFile;
    this.selected = id;
    return this.describeFile(id);
  }

  describeApplet() {
    return tlv('62', tlv('82', [0x78]), tlv('85', hex('0001050304')));
  }

  describeFile(id) {
    return tlv('62', tlv('80', twoBytes(this.files.get(id).length)), tlv('82', [1]), tlv('83', twoBytes(id)));
  }

  /** With no data it asks for the state. */
  verify({ p2, data }) {
    if (!this.pin || (p2 !== 0x81 && p2 !== 0x88)) return SW.noData;
    if (p2 === 0x88) return SW.triesLeft + this.soTries;
    if (data.length > 0) return this.checkPin(data);
    return this.loggedIn ? SW.ok : this.tries === 0 ? SW.locked : SW.triesLeft + this.tries;
  }

  changePin({ data }) {
    const status = this.checkPin(data.subarray(0, this.pin.length));
    if (status === SW.ok) this.pin = data.subarray(this.pin.length);
    return status;
  }

  resetPin({ data }) {
    const status = this.checkSoPin(data.subarray(0, 8));
    if (status === SW.ok) Object.assign(this, { pin: data.subarray(8), tries: TRIES });
    return status;
  }

  initialise({ data }) {
    if (data.length === 0) return SW.unknown;
    const { 81: pin, 82: soPin } = fields(data);
    if (this.soPin && this.checkSoPin(soPin) !== SW.ok) return SW.denied;
    const files = new Map([...this.files].filter(([id]) => id === DEVICE_KEY || id === DEVICE_CERTIFICATE));
    Object.assign(this, { pin, soPin, files, tries: TRIES });
    return SW.ok;
  }

  enumerate() {
    return Buffer.concat([...this.files.keys()].map(twoBytes));
  }

  read({ file, data, wanted }) {
    const id = file || this.selected;
    if (!this.files.has(id)) return SW.noFile;
    if (id >> 8 === FILES.key || (id >> 8 === FILES.value && !this.loggedIn)) return SW.denied;
    const offset = fields(data)[54].readUInt16BE();
    return this.files.get(id).subarray(offset, offset + wanted);
  }

  update({ file, data }) {
    if (!this.loggedIn) return SW.denied;
    const { 54: offset = twoBytes(0), 53: bytes = Buffer.alloc(0) } = fields(data);
    return this.write(file || this.selected, offset.readUInt16BE(), bytes);
  }

  write(id, at, bytes) {
    this.selected = id;
    const old = this.files.get(id) ?? Buffer.alloc(0);
    return this.store(id, Buffer.concat([old.subarray(0, at), bytes, old.subarray(at + bytes.length)]));
  }

  delete({ data }) {
    if (!this.loggedIn) return SW.denied;
    if (!this.files.delete(data.readUInt16BE())) return SW.noFile;
    this.onChange?.();
    return SW.ok;
  }

  /** On P-256 only. */
  generateKeyPair({ p1, data }) {
    if (!this.loggedIn) return SW.denied;
    const key = createECDH('prime256v1');
    const request = fields(data);
    const { '06': algorithm, ...parameters } = { ...fields(request['7f49']), 86: key.generateKeys() };
    const status = this.store((FILES.key << 8) + p1, key.getPrivateKey());
    if (status !== SW.ok) return status;
    const rest = Object.entries(parameters).map(([tag, value]) => tlv(tag, value));
    const signed = certificate(request['5f20'], tlv('06', algorithm), ...rest);
    return tlv('67', signed, tlv('42', this.holder), tlv('5f37', Buffer.alloc(64, 1)));
  }

  /** ECDH. OpenSC passes on all that follows the first byte, and callers take the x coordinate. */
  decipher({ p1, data }) {
    if (!this.loggedIn) return SW.denied;
    const key = createECDH('prime256v1');
    key.setPrivateKey(this.files.get((FILES.key << 8) + p1));
    return Buffer.concat([Buffer.of(4), key.computeSecret(data), Buffer.alloc(32, 7)]);
  }
}
