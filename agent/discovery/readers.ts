import type { Reader } from '../pkcs11/pcsc.ts';
import { stableName, usbSerialIn } from '../pkcs11/reader-name.ts';
import { type Bus, type Unusable, unusable } from './selection.ts';
import { beingOpenedFault } from './token.ts';
import type { Match, UsbDevice } from './usb.ts';

/** The readers that one OpenSC process sees, by their stable names, and the USB devices that they stand for. */
export interface ReaderGroup {
  readers: string[];
  bus: Bus | undefined;
}

const names = ({ name }: Reader, { serial }: UsbDevice): boolean =>
  serial !== undefined && usbSerialIn(name) === serial;

/** Two readers with one stable name, as devices with one USB serial number have, go by their full names. */
function nameAmong(readers: Reader[], { name }: Reader): string {
  const twins = readers.filter((other) => stableName(other.name) === stableName(name));
  return twins.length > 1 ? name : stableName(name);
}

/**
 * Gives each card a process of its own, since OpenSC reads every card that it sees whenever it starts, and cuts a
 * reader's name before the serial number that tells two Pico HSMs apart. There is always a group, so that a missing
 * module or reader is reported.
 */
export function groupReaders(readers: Reader[], bus: Bus | undefined): ReaderGroup[] {
  const nameOf = (reader: Reader): string => nameAmong(readers, reader);
  if (!bus || (bus.ours.length === 0 && bus.plainNodes.length > 0)) {
    const groups = readers.filter(({ hasCard }) => hasCard).map((reader) => ({ readers: [nameOf(reader)], bus }));
    return groups.length > 0 ? groups : [{ readers: [], bus }];
  }
  const groupOf = (own: Reader[], ours: Match[]): ReaderGroup => ({ readers: own.map(nameOf), bus: { ...bus, ours } });
  const groups: ReaderGroup[] = [];
  const free = new Set(readers);
  const unpaired: Match[] = [];
  for (const match of bus.ours) {
    const reader = [...free].find((each) => names(each, match.device));
    if (reader && free.delete(reader)) groups.push(groupOf([reader], [match]));
    else unpaired.push(match);
  }
  const devices = [...bus.others, ...bus.ours.map(({ device }) => device)];
  const anonymous = [...free].filter((reader) => reader.hasCard && !devices.some((device) => names(reader, device)));
  // With more such readers than devices, only the tokens' labels can say which are ours, so they share a process.
  if (anonymous.length <= unpaired.length) {
    const isGuess = unpaired.length > 1;
    for (const [at, match] of unpaired.splice(0, anonymous.length).entries()) {
      const device = isGuess ? { ...match.device, serial: undefined } : match.device;
      groups.push(groupOf(anonymous.slice(at, at + 1), [{ ...match, device }]));
    }
    anonymous.length = 0;
  }
  if (unpaired.length > 0 || groups.length === 0) groups.push(groupOf(unpaired.length > 0 ? anonymous : [], unpaired));
  return groups;
}

/** How a group's card shows while OpenSC reads it for the first time. */
export function beingOpened(readers: string[], bus: Bus | undefined): Unusable[] {
  const fault = beingOpenedFault();
  if (readers.length > 0 && bus?.ours.length) return bus.ours.map(({ device }) => unusable(device, fault));
  return readers.map((reader) => ({
    devicePath: `pkcs11:${reader}`,
    serial: usbSerialIn(reader) ?? '',
    info: {},
    fault,
  }));
}
