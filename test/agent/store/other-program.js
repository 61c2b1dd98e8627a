// Creates data objects on a real module's first token, as upstream or any other program would. It is a process of its
// own: opencryptoki closes descriptors that are not its own when it is loaded a second time. Being plain
// JavaScript, it starts in a fifth of the time.
import { readFileSync } from 'node:fs';
import pkcs11 from 'pkcs11js';

const { library, pin, rows } = JSON.parse(readFileSync(0, 'utf8'));
const api = new pkcs11.PKCS11();
api.load(library);
api.C_Initialize();
const slot = api.C_GetSlotList(true).find((each) => api.C_GetTokenInfo(each).flags & pkcs11.CKF_USER_PIN_INITIALIZED);
const session = api.C_OpenSession(slot, pkcs11.CKF_SERIAL_SESSION | pkcs11.CKF_RW_SESSION);
api.C_Login(session, pkcs11.CKU_USER, pin);
for (const [label, value, application] of rows) {
  api.C_CreateObject(session, [
    { type: pkcs11.CKA_CLASS, value: pkcs11.CKO_DATA },
    { type: pkcs11.CKA_TOKEN, value: true },
    { type: pkcs11.CKA_PRIVATE, value: true },
    { type: pkcs11.CKA_LABEL, value: label },
    { type: pkcs11.CKA_VALUE, value },
    ...(application ? [{ type: pkcs11.CKA_APPLICATION, value: application }] : []),
  ]);
}
api.C_Finalize();
