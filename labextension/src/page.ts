/** Telling the kernel, with each request that may ask the agent, the notebook's path and cells. */

import { ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { PathExt } from '@jupyterlab/coreutils';
import { INotebookModel, INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { decisionsIn } from './proposals';

/** The id of a request that is no cell's. The kernel sees it as an empty cell at the page's end. */
export const BELOW_ALL = 'ctx-magic-menu';

const MAX_OUTPUTS = 2_000_000; // characters of JSON, well under the server's limit for a message
const MAX_SOURCE = 50_000;
const READABLE = ['text/plain', 'text/markdown', 'image/png', 'image/jpeg'];

/** Return a cell's outputs in the forms that the model can read. */
function outputsOf(cell: ICellModel): object[] | null {
  if (!isCodeCellModel(cell) || /^\s*%%?agent\b/.test(cell.sharedModel.getSource())) {
    return null;
  }
  return cell.outputs.toJSON().map(({ output_type, name, text, ename, evalue, data }) => {
    const forms = Object.entries(data ?? {}).filter(([kind]) => READABLE.includes(kind));
    return { output_type, name, text, ename, evalue, data: Object.fromEntries(forms) };
  });
}

/** Return every cell in order. Those above the running one have outputs, the nearest first. */
function describe(model: INotebookModel, running: string): object[] {
  const cells = [...model.cells];
  const described = cells.map(cell => ({
    id: cell.sharedModel.getId(),
    cell_type: cell.type,
    source: cell.sharedModel.getSource().slice(0, MAX_SOURCE),
    outputs: null as object[] | null
  }));
  let room = MAX_OUTPUTS;
  for (let index = described.findIndex(cell => cell.id === running) - 1; index >= 0; index--) {
    const outputs = outputsOf(cells[index]);
    const size = JSON.stringify(outputs).length;
    if (size <= room) {
      room -= size;
      described[index].outputs = outputs;
    }
  }
  const last = { id: BELOW_ALL, cell_type: 'code', source: '' };
  return running === BELOW_ALL ? [...described, last] : described;
}

/**
 * JupyterLab has no hook for a request's metadata, so the notebook's own connection is wrapped.
 * The page then arrives with the very request, however many others are queued.
 */
export function sendPage(panel: NotebookPanel, tracker: INotebookTracker): void {
  const wrap = (): void => {
    const kernel = panel.sessionContext.session?.kernel;
    if (!kernel || Object.prototype.hasOwnProperty.call(kernel, 'requestExecute')) {
      return;
    }
    const request = kernel.requestExecute.bind(kernel);
    kernel.requestExecute = (content, disposeOnDone, metadata) => {
      if (panel.model && content.code.includes('agent')) {
        const running = metadata?.cellId;
        const cells = typeof running === 'string' ? describe(panel.model, running) : [];
        const path = panel.context.path;
        const others = tracker
          .filter(other => other !== panel)
          .map(other => PathExt.relative(PathExt.dirname(path), other.context.path));
        const page = { path, cells, others, decisions: decisionsIn(panel.model) };
        metadata = { ...metadata, ctx_magic: JSON.parse(JSON.stringify(page)) };
      }
      return request(content, disposeOnDone, metadata);
    };
  };
  panel.sessionContext.kernelChanged.connect(wrap);
  wrap();
}
