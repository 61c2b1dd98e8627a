// pcscd names a USB reader `Maker Product [Interface] (USB SERIAL) 00 00`. The last two numbers follow the order in
// which readers were plugged in.
const NAMED = /^(.*\(([^()]*[^() ]) *\))(?: [0-9A-F]{2} [0-9A-F]{2})?$/;

export const usbSerialIn = (reader: string): string | undefined => NAMED.exec(reader)?.[2]?.trim();

/** A name that outlasts a replug. Only its numbers tell a reader with no USB serial number from its twin. */
export const stableName = (reader: string): string => NAMED.exec(reader)?.[1] ?? reader;
