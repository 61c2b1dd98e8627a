import type { ObjectName } from '../../api/names.ts';

/** How the agents' Pods are to run. */
export interface AgentInstall {
  image: string;
  imagePullPolicy?: string;
  imagePullSecrets?: { name: string }[];
  /** The hooks' ServiceAccount, which agents trust. */
  operator: ObjectName;
}
