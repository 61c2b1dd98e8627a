import { Fault, parse } from '../../api/fault.ts';
import { controllerOf, Secret } from '../../api/kube/object.ts';
import { SECRETS } from '../../api/kube/resource.ts';
import { ANNOTATION, keyOf, type ObjectName } from '../../api/names.ts';
import { SecretData } from '../../api/secret.ts';
import { Kube } from '../../platform/kube/client.ts';
import { dataOf, entriesIn, type Format, formatOf } from '../input/values.ts';
import { hsmSecretFor } from '../manifest.ts';
import type { Globals } from '../plugin.ts';
import { store, type Storing } from './store.ts';

interface Importing extends Storing {
  fromSecret?: ObjectName;
  fromFile?: string;
  format?: Format;
  manifest: boolean;
}

async function importSecret(globals: Globals, path: string, at: ObjectName, options: Importing): Promise<void> {
  const secret = await new Kube(globals).get(SECRETS, at, Secret);
  if (!secret) throw new Fault('NotFound', `there is no Secret ${keyOf(at)}`);
  const manifest = options.manifest ? hsmSecretFor(path, globals, at, secret) : undefined;
  await store(globals, path, parse(SecretData, secret.data, 'the Secret'), options, manifest);
  if (!manifest) return;
  const controller = controllerOf(secret);
  const order = controller
    ? `, apply the HSMSecret, and delete ${controller.kind} ${controller.name} once it is Ready`
    : '';
  console.error(
    `To hand the Secret over: kubectl -n ${at.namespace} annotate secret ${at.name} ${ANNOTATION.takeOver}=true${order}`,
  );
}

async function importFile(globals: Globals, path: string, file: string, options: Importing): Promise<void> {
  const format = options.format ?? formatOf(file);
  if (!format)
    throw new Fault('InvalidInput', `the name ${file} does not tell its format; give --format env, json or yaml`);
  const manifest = options.manifest ? hsmSecretFor(path, globals) : undefined;
  await store(globals, path, dataOf(await entriesIn(file, format)), options, manifest);
}

export function importValues(globals: Globals, path: string | undefined, options: Importing): Promise<void> {
  const { fromSecret, fromFile } = options;
  if (fromSecret && fromFile === undefined)
    return importSecret(globals, path ?? keyOf(fromSecret), fromSecret, options);
  if (path && fromFile !== undefined && !fromSecret) return importFile(globals, path, fromFile, options);
  throw new Fault('InvalidInput', 'give --from-secret, or a path and --from-file');
}
