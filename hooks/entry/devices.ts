// How the hooks choose an HSMDevice, which paths it grants, and what its agents mount.
export { type Mount, RECORDS_MOUNT, USB_MOUNTS } from '../controllers/hsmdevice/agent-pod.ts';
export { chooseDevice, deviceRefOf, isGranted } from '../providers/hsm/access.ts';
