import type { HSMSecret, HSMSecretStatus } from '../../api/kinds/hsm-secret.ts';
import type { Targets } from './deliver.ts';
import type { DeliveringParent, SourceInputs } from './prepare.ts';

export interface SingleTargetParent extends DeliveringParent {
  spec: DeliveringParent['spec'] & Pick<HSMSecret['spec'], 'autoSync' | 'pushBack' | 'hsmPath' | 'deviceRef'>;
  status?: HSMSecretStatus | undefined;
}

export interface SingleTargetInputs extends SourceInputs, Targets {
  parent: SingleTargetParent;
}
