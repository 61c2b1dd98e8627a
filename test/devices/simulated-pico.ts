// A SIMULATION of the Pico HSM's firmware, version 6.6, for where the firmware is not at hand.
// pico-facts.test.ts holds it and the firmware to the same answers.
import { APPLET, fields, FILES, hex, INS, SW, tlv, twoBytes } from './apdu.ts';
import { DEVICE_CERTIFICATE, DEVICE_KEY, deviceFiles, SimulatedCard, SO_TRIES, TRIES } from './smartcard-hsm.ts';

const [LABEL, MAKER, SERIAL] = ['Pico-HSM', 'Pol Henarejos', 'ESPICOHSMTR'];
const [DIRECTORY, TOKEN_INFO, DEVICE_KEY_DESCRIPTOR, DEVICE_KEY_CERTIFICATE] = [0x2f00, 0x2f03, 0xc400, 0xce00];
/** OpenSC lists a blank card only because this file is there. */
const OBJECT_DIRECTORY = 0x5031;
const CERTIFICATE_DESCRIPTORS = 0xc8;
const VERSION = [6, 6];
const FILE_BYTES = 4032;
const MOST_FILES = 256;
const EMPTY = Buffer.alloc(0);
const KEPT = ['files', 'pin', 'soPin', 'tries', 'soTries', 'dkekShares'];

/** The files that every card has. Those of the device's key are empty until it is first initialised. */
const FIXED_FILES = new Map([
  [DIRECTORY, tlv('61', tlv('4f', APPLET), tlv('50', LABEL))],
  [
    TOKEN_INFO,
    tlv('30', tlv('02', [6]), tlv('04', Buffer.alloc(8)), tlv('0c', MAKER), tlv('80', LABEL), tlv('03', [4, 0x30])),
  ],
  [OBJECT_DIRECTORY, EMPTY],
  ...[DEVICE_CERTIFICATE, DEVICE_KEY_DESCRIPTOR, DEVICE_KEY, DEVICE_KEY_CERTIFICATE].map((id) => [id, EMPTY]),
]);

const deviceKeyDescriptor = () =>
  tlv(
    'a0',
    tlv('30', tlv('0c', SERIAL)),
    tlv('30', tlv('04', Buffer.alloc(20)), tlv('03', hex('072080'))),
    tlv('a1', tlv('30', tlv('30', tlv('04')), tlv('02', twoBytes(256)))),
  );

export class SimulatedPico extends SimulatedCard {
  holder = `${SERIAL}00001`;
  files = new Map(FIXED_FILES);
  memory = Infinity;
  dkekShares = 0;
  #appletSelected = false;
  #unsent = EMPTY;
  #crashed = false;

  async powerOn() {
    this.loggedIn = this.#appletSelected = this.#crashed = false;
  }

  async powerOff() {}

  save() {
    return { ...Object.fromEntries(KEPT.map((name) => [name, this[name]])), files: new Map(this.files) };
  }

  restore(saved = new SimulatedPico().save()) {
    Object.assign(this, saved, { files: new Map(saved.files) });
  }

  answer(message) {
    if (this.#crashed) throw new Error('the firmware has crashed');
    return super.answer(message);
  }

  /** Only a cut in the USB power ends a login. The reader's reset and power-down do not. */
  onReset() {}

  /** It holds back what is more than was asked for, and offers that to GET RESPONSE. */
  perform(command) {
    const selectsApplet = command.ins === INS.select && command.p1 === 4 && command.data.equals(APPLET);
    this.#appletSelected ||= selectsApplet;
    if (!this.#appletSelected) return twoBytes(SW.noFile);
    const whole = command.ins === INS.getResponse ? this.#unsent : super.perform(command);
    const more = whole.length - 2 - command.wanted;
    this.#unsent = whole.subarray(command.wanted);
    return more > 0
      ? Buffer.concat([whole.subarray(0, command.wanted), Buffer.of(0x61, more < 256 ? more : 0)])
      : whole;
  }

  describeApplet() {
    const options = [0, this.pin ? 1 : 0];
    return this.#describe(0, 0, 1, tlv('84', APPLET), tlv('8a', [5]), tlv('85', [...options, 0xff, ...VERSION]));
  }

  describeFile(id) {
    const internal = FIXED_FILES.has(id) && id >= DEVICE_KEY_DESCRIPTOR;
    return this.#describe(id, this.files.get(id).length, internal ? 8 : 1, tlv('8a', [5]));
  }

  #describe(id, size, type, ...rest) {
    return tlv('62', tlv('81', twoBytes(size)), tlv('82', [type]), tlv('83', twoBytes(id)), ...rest);
  }

  checkPin(pin) {
    this.loggedIn = false;
    const status = super.checkPin(pin);
    return this.tries === 0 ? SW.locked : status;
  }

  resetPin(command) {
    const status = super.resetPin(command);
    this.loggedIn = status === SW.ok;
    return status;
  }

  /** It never looks at the old SO-PIN. With no data it reports its free memory and version. */
  initialise({ data }) {
    if (data.length === 0) return Buffer.of(0, 0x10, 0, 0, 0, ...VERSION);
    const { 81: pin, 82: soPin, 91: [tries] = [TRIES], 92: shares } = fields(data);
    const device = new Map(deviceFiles(this.holder));
    const signature = [tlv('42', this.holder), tlv('5f37', Buffer.alloc(64, 1))];
    device.set(DEVICE_KEY_CERTIFICATE, tlv('67', device.get(DEVICE_CERTIFICATE), ...signature));
    device.set(DEVICE_KEY_DESCRIPTOR, deviceKeyDescriptor());
    // Asked for no shares, it makes a random DKEK of one share.
    const dkekShares = shares ? shares[0] || 1 : 0;
    const files = new Map([...FIXED_FILES, ...device]);
    Object.assign(this, { pin, soPin, tries, soTries: SO_TRIES, dkekShares, files, loggedIn: true });
    return SW.ok;
  }

  /** Only the question of how many DKEK shares there are is answered truly. */
  keyDomain() {
    return this.pin ? Buffer.concat([Buffer.of(this.dkekShares), Buffer.alloc(9)]) : SW.wrongParameters;
  }

  /** It lists keys and descriptors, and never a value or a certificate. */
  enumerate() {
    const added = [...this.files.keys()].filter((id) => !FIXED_FILES.has(id));
    const kinds = [FILES.key, FILES.keyDescriptor, CERTIFICATE_DESCRIPTORS, FILES.descriptor];
    const listed = kinds.flatMap((kind) => added.filter((id) => id >> 8 === kind));
    return Buffer.concat([DEVICE_KEY_DESCRIPTOR, DEVICE_KEY, ...listed].map(twoBytes));
  }

  /** It answers with the whole rest of the file, however little was asked for. */
  read(command) {
    const rest = super.read({ ...command, wanted: Infinity });
    if (!Buffer.isBuffer(rest)) return rest;
    const { length } = this.files.get(command.file || this.selected);
    return length > 0 && fields(command.data)[54].readUInt16BE() > length ? SW.endOfFile : rest;
  }

  /** A file ends where its last write does. */
  write(id, at, bytes) {
    const creates = at === 0 && bytes.length === 0;
    if (id === TOKEN_INFO && !creates) {
      this.#crashed = true;
      throw new Error('the firmware has crashed');
    }
    if (!this.files.has(id)) {
      if (this.files.size - FIXED_FILES.size === MOST_FILES) return creates ? SW.ok : SW.memoryFailure;
      this.files.set(id, EMPTY);
    }
    if (creates) this.selected = id;
    if (creates) return SW.ok;
    const old = this.files.get(id);
    if (at > 0 && old.length === 0) return SW.dataInvalid;
    if (at > 0 && at + bytes.length > FILE_BYTES) return SW.wrongLength;
    return this.store(id, Buffer.concat([Buffer.concat([old], at), bytes]));
  }

  generateKeyPair(command) {
    const request = super.generateKeyPair(command);
    if (Buffer.isBuffer(request)) this.store((FILES.certificate << 8) + command.p1, request);
    return request;
  }
}
