// What is on this machine's USB bus, and whether its libccid knows it. It loads no native module until it is asked.
export { LibccidList, usbIdOf } from '../discovery/libccid.ts';
export { KNOWN_HSMS, listUsb, matchUsb } from '../discovery/usb.ts';
export { isOpenSc } from '../pkcs11/library.ts';
