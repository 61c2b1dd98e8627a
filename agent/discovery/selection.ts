import { Fault } from '../../api/fault.ts';
import type { AgentSettings } from '../../api/wire/agent-settings.ts';
import { keptLabel } from '../pkcs11/token-text.ts';
import type { Slot } from '../pkcs11/types.ts';
import { isSmartCardHsm } from '../pkcs11/profile.ts';
import { usbSerialIn } from '../pkcs11/reader-name.ts';
import { slotsByKey } from '../pkcs11/session.ts';
import type { Found } from './token.ts';
import type { Match, UsbDevice } from './usb.ts';

/** What the bus looks like to one HSMDevice. */
export interface Bus {
  ours: Match[];
  others: UsbDevice[];
  /** Device nodes named by `devicePath` that are not on USB. The vendor's module opens them itself. */
  plainNodes: string[];
}

/** A device that is not an open token, and why. */
export interface Unusable {
  devicePath: string;
  serial: string;
  info: Record<string, string>;
  fault: Fault;
}

export interface Selection {
  found: Found[];
  unusable: Unusable[];
}

export const hasLabel = (slot: Slot, label: string | undefined): boolean =>
  label === undefined ||
  keptLabel(slot.label) === keptLabel(label) ||
  slot.label.replace(/ \(UserPIN\)$/, '') === label;

/** A token answers to the serial number that it is shown by, to the one in its module, and to its reader's. */
export const hasSerial = ({ serial, moduleSerial, reader = '' }: Slot, name: string): boolean =>
  [serial, moduleSerial, usbSerialIn(reader)].includes(name);

const usbInfo = ({ vendorId, productId, manufacturer, product }: UsbDevice): Record<string, string> => ({
  'discovery-type': 'usb',
  'vendor-id': vendorId,
  'product-id': productId,
  ...(manufacturer && { manufacturer }),
  ...(product && { product }),
});

export const unusable = (device: UsbDevice, fault: Fault): Unusable => ({
  devicePath: device.node,
  serial: device.serial ?? '',
  info: usbInfo(device),
  fault,
});

/** pcscd puts a reader's USB serial number in its name, in brackets. A slot's description is cut at 64 characters. */
function names({ description, reader }: Slot, { serial }: UsbDevice): boolean {
  if (reader) return serial !== undefined && usbSerialIn(reader) === serial;
  const [, text = '', closed] = /\(([^()]*)(\))?[^()]*$/.exec(description) ?? [];
  const named = text.replace(/\.\.\..*$/, '').trim();
  return (
    serial !== undefined &&
    named !== '' &&
    (closed && !text.includes('...') ? serial === named : serial.startsWith(named))
  );
}

function everySlot(slots: [string, Slot][], bus: Bus | undefined): Found[] {
  // SoftHSM and tpm2-pkcs11 always list one more, empty slot. It is a blank token only when it is the only one.
  const initialised = slots.filter(([, slot]) => slot.initialised);
  return (initialised.length > 0 ? initialised : slots.slice(0, 1)).map(([key, slot]) => ({
    key,
    slot,
    devicePath: bus?.plainNodes[0] ?? `pkcs11:${key.replace('|', ';serial=')}`,
    info: { 'discovery-type': bus ? 'path' : 'slots' },
  }));
}

/** Which of a module's slots are this HSMDevice's tokens. No other slot is ever offered the PIN. */
export function selectSlots(
  listed: Slot[],
  { tokenLabel }: Pick<AgentSettings, 'tokenLabel'>,
  bus: Bus | undefined,
): Selection {
  const all = [...slotsByKey(listed)];
  // A blank token has no label yet.
  const isWanted = (slot: Slot): boolean => hasLabel(slot, tokenLabel) || !slot.pinSet;
  if (!bus || (bus.ours.length === 0 && bus.plainNodes.length > 0)) {
    return { found: everySlot(all, bus).filter(({ slot }) => isWanted(slot)), unusable: [] };
  }

  const isSpare = (slot: Slot): boolean =>
    !slot.initialised && !isSmartCardHsm(slot) && listed.some(({ initialised }) => initialised);
  const candidates = all.filter(([, slot]) => isWanted(slot) && !isSpare(slot));
  const pairs = new Map<Match, [string, Slot]>();
  const isFree = (entry: [string, Slot]): boolean => ![...pairs.values()].includes(entry);
  for (const match of bus.ours) {
    const entry = candidates.find((candidate) => isFree(candidate) && names(candidate[1], match.device));
    if (entry) pairs.set(match, entry);
  }
  const everyDevice = [...bus.others, ...bus.ours.map(({ device }) => device)];
  const anonymous = candidates.filter(([, slot]) => !everyDevice.some((device) => names(slot, device)));
  const unpaired = bus.ours.filter((match) => !pairs.has(match));
  // Slots that name no device are taken only if there are enough devices to explain them all.
  const guessed = anonymous.length <= unpaired.length ? anonymous : [];

  const selection: Selection = { found: [], unusable: [] };
  for (const match of bus.ours) {
    const { device } = match;
    const [key, slot] = pairs.get(match) ?? guessed[unpaired.indexOf(match)] ?? [];
    if (key !== undefined && slot && (match.named || isSmartCardHsm(slot))) {
      // A guess could swap two devices, so then a token goes by its own serial number.
      const alike = bus.ours.filter((other) => names(slot, other.device) && other.device.serial !== device.serial);
      const sure = pairs.has(match) ? alike.length === 0 : unpaired.length === 1;
      selection.found.push({
        key,
        slot,
        devicePath: device.node,
        usbSerial: sure ? device.serial : undefined,
        claimed: true,
        info: usbInfo(device),
      });
    } else if (!slot) {
      const cause =
        anonymous.length > guessed.length
          ? 'the module lists more tokens than there are matching devices; set pkcs11.tokenLabel'
          : `the module lists no token${tokenLabel ? ` labelled "${tokenLabel}"` : ''} for it; check pkcs11.libraryPath and tokenLabel`;
      selection.unusable.push(unusable(device, new Fault('NoToken', `${device.node} is plugged in, but ${cause}`)));
    }
  }
  return selection;
}
