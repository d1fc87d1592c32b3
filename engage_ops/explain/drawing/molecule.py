"""A molecule, as RDKit draws it."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.image import imread
from torch import Tensor

from engage_ops.explain.drawing.panel import Panel

PIXELS = 900, 750


class Molecule:
    """The nodes must be the atoms in RDKit's order, as `read_molecules` and PyG's `from_smiles` give."""

    def __init__(self, smiles: str, edge_index: Tensor, nodes: int) -> None:
        try:
            from rdkit import Chem
            from rdkit.Chem.Draw import rdMolDraw2D
        except ImportError as error:
            raise ImportError("drawing molecules needs RDKit: pip install 'engage-ops[molecules]'") from error
        molecule = Chem.MolFromSmiles(smiles)
        if molecule is None:
            raise ValueError(f"RDKit cannot read the SMILES {smiles!r}")
        if molecule.GetNumAtoms() < nodes:  # hydrogens are nodes too
            molecule = Chem.AddHs(molecule)
        bonds = {frozenset((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx())) for bond in molecule.GetBonds()}
        edges = {frozenset(pair) for pair in edge_index.T.tolist() if pair[0] != pair[1]}
        if molecule.GetNumAtoms() != nodes or bonds != edges:
            raise ValueError(
                f"the graph's nodes and edges are not the atoms and bonds of {smiles!r}, in its order"
            )
        self.molecule = rdMolDraw2D.PrepareMolForDrawing(molecule, addChiralHs=False)

    def draw(self, axes: Axes, panel: Panel) -> None:
        from rdkit import Chem
        from rdkit.Chem.Draw import rdMolDraw2D

        molecule, shades = Chem.Mol(self.molecule), {}
        for pair, weight in panel.weights.items():
            bond = molecule.GetBondBetweenAtoms(*pair)
            if weight < 0:
                bond.SetBondType(Chem.BondType.HYDROGEN)  # which is drawn grey and dotted
                bond.SetBondDir(Chem.BondDir.NONE)
            elif weight > 0:
                shades[bond.GetIdx()] = (1 - 0.3 * weight,) * 3
        drawer = rdMolDraw2D.MolDraw2DCairo(*PIXELS)
        options: Any = drawer.drawOptions()  # RDKit's stubs give every option the wrong type
        options.useBWAtomPalette()
        options.prepareMolsBeforeDrawing, options.atomHighlightsAreCircles = False, True
        options.bondLineWidth, options.highlightRadius, options.maxFontSize = 3, 0.45, 60
        colours = dict(enumerate(map(tuple, panel.colours.tolist())))
        drawer.DrawMolecule(molecule, list(colours), list(shades), colours, shades)
        drawer.FinishDrawing()
        axes.imshow(imread(io.BytesIO(drawer.GetDrawingText())))
