// A lock on a folder. It loads a native module, so it is apart from token.ts.
export { tryLock } from '../pkcs11/folder-lock.ts';
