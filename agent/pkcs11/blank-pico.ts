// A Pico HSM is initialised past OpenSC. C_InitToken always writes a label, which crashes the firmware, and PKCS#11
// shows a card that failed to answer just as it shows a blank one.
import type { CardConnection } from './pcsc.ts';

/** `other` is certainly no Pico HSM. `unknown` gave no answer, or one that says nothing. */
export type CardKind = 'blankPico' | 'usedPico' | 'other' | 'unknown';

const [OK, FILE_NOT_FOUND, PIN_NOT_SET] = ['9000', '6a82', '6a88'];
const SELECT_APPLET = '00a404000be82b0601040181c31f020100';
const READ_TOKEN_INFO = '00b12f03045402000000';
const READ_DEVICE_CERTIFICATE = '00b12f02045402000000';
const [USER_PIN_STATE, SO_PIN_STATE] = ['00200081', '00200088'];
const ENUMERATE_OBJECTS = '80580000000000';
/** The device key's two files are listed before they have content, and a list may be padded. */
const NO_OBJECTS = /^(c400|cc00|0000)*$/;
/** The option that lets the SO-PIN set a new PIN. */
const RESET_RETRY_COUNTER = [0, 1];
const PIN_TRIES = 3;

function ask(card: CardConnection, command: string | Buffer): { data: Buffer; status: string } {
  const response = card.transmit(typeof command === 'string' ? Buffer.from(command, 'hex') : command) ?? Buffer.of();
  return { data: response.subarray(0, -2), status: response.subarray(-2).toString('hex') };
}

/** It selects the applet, which logs out whoever uses the card. So it is for a card that shows no PIN. */
export function kindOfCard(card: CardConnection): CardKind {
  const selected = ask(card, SELECT_APPLET);
  const info = selected.status === OK ? ask(card, READ_TOKEN_INFO) : selected;
  if (info.status === FILE_NOT_FOUND) return 'other';
  if (info.status !== OK || info.data.length === 0) return 'unknown';
  if (!/Pol Henarejos|Pico.?(HSM|Keys)/.test(info.data.toString('latin1'))) return 'other';

  const pins = [ask(card, USER_PIN_STATE).status, ask(card, SO_PIN_STATE).status];
  const [certificate, objects] = [ask(card, READ_DEVICE_CERTIFICATE), ask(card, ENUMERATE_OBJECTS)];
  const hasPin = pins.some((status) => /^(9000|63c.|6983|6984)$/.test(status));
  // The certificate is made by the first initialisation, and outlasts a flash that has lost its list of files.
  if (hasPin || certificate.data.length > 0 || !NO_OBJECTS.test(objects.data.toString('hex'))) return 'usedPico';
  const answered = pins.every((status) => status === PIN_NOT_SET) && certificate.status === OK && objects.status === OK;
  return answered ? 'blankPico' : 'unknown';
}

const field = (tag: number, value: number[] | Buffer): number[] => [tag, value.length, ...value];

/**
 * Sets both PINs with one command, if the card is a blank Pico HSM, and otherwise gives what it is. The firmware erases
 * itself for any SO-PIN, so nothing may come between the look and the act. It asks for no DKEK, under which keys could
 * be exported.
 */
export function initialiseBlankPico(card: CardConnection, soPin: string, pin: string): CardKind | 'initialised' {
  const settings = [
    ...field(0x80, RESET_RETRY_COUNTER),
    ...field(0x81, Buffer.from(pin)),
    ...field(0x82, Buffer.from(soPin, 'hex')),
    ...field(0x91, [PIN_TRIES]),
  ];
  const outcome = card.exclusively(() => {
    const kind = kindOfCard(card);
    if (kind !== 'blankPico') return kind;
    const { status } = ask(card, Buffer.of(0x80, 0x50, 0, 0, settings.length, ...settings));
    if (status !== OK) throw new Error(status ? 'CKR_DEVICE_ERROR' : 'CKR_DEVICE_REMOVED');
    // Initialising leaves the card logged in, and selecting the applet ends that.
    ask(card, SELECT_APPLET);
    return 'initialised';
  });
  return outcome ?? 'unknown';
}
