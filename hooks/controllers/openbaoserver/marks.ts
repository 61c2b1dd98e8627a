import type { OpenBaoServer } from '../../../api/kinds/openbao-server.ts';
import type { Manifest, Stored } from '../../../api/kube/object.ts';
import { OPENBAO_SERVERS } from '../../../api/kube/resource.ts';
import { ANNOTATION } from '../../../api/names.ts';
import { SERVER_LABEL } from '../../../api/wire/openbao-names.ts';
import { ownerOf } from '../../runtime/children.ts';

export const labelsOf = ({ metadata }: OpenBaoServer): Record<string, string> => ({
  'app.kubernetes.io/name': 'openbao',
  [SERVER_LABEL]: metadata.name,
});

/** It names the server and not its uid, so an object that is created again finds what the last one left. */
export const metadataOf = (server: OpenBaoServer, name: string): Manifest['metadata'] => ({
  name,
  namespace: server.metadata.namespace,
  labels: labelsOf(server),
  annotations: { [ANNOTATION.owner]: ownerOf(OPENBAO_SERVERS, server) },
});

export const isMarked = (object: Stored, server: OpenBaoServer): boolean =>
  object.metadata.annotations[ANNOTATION.owner] === ownerOf(OPENBAO_SERVERS, server);
