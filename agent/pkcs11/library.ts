import { basename } from 'node:path';

export const OPENSC = 'opensc-pkcs11.so';

export const isSoftHsm = (libraryPath = ''): boolean => basename(libraryPath).startsWith('libsofthsm');
export const isOpenSc = (libraryPath = OPENSC): boolean => basename(libraryPath).endsWith(OPENSC);
