// The state of encryption at rest, as the ClusterEncryption controller sees it.
export { isRenewed } from '../controllers/clusterencryption/convergence.ts';
export { observe } from '../controllers/clusterencryption/observe.ts';
export { desiredStateOf } from '../controllers/clusterencryption/world.ts';
