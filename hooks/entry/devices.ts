// How the hooks choose an HSMDevice, and what its agents mount.
export { type Mount, USB_MOUNTS } from '../controllers/hsmdevice/agent-pod.ts';
export { chooseDevice, deviceRefOf } from '../providers/hsm/access.ts';
