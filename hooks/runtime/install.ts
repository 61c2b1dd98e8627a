import type { ObjectName } from '../../api/names.ts';

export interface AgentImage {
  image: string;
  imagePullPolicy?: string;
  imagePullSecrets?: { name: string }[];
}

export interface AgentInstall extends AgentImage {
  /** The hooks' ServiceAccount, which agents trust. */
  operator: ObjectName;
}
