"""Contractions of the kinds that real programs make, by family. The cost model was not fitted to these."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    subscripts: str
    extents: dict[str, int]  # each key is a run of labels with one extent
    dtype: str = "float64"
    layout: str = "C"  # of the first operand: "C", "F", "stepped" or "sliced"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        extents = {label: extent for labels, extent in self.extents.items() for label in labels}
        return [tuple(map(extents.__getitem__, term)) for term in self.subscripts.split("->")[0].split(",")]

    @property
    def is_differentiable(self) -> bool:
        return np.dtype(self.dtype).char in "fdFD"

    def operands(self) -> list[np.ndarray]:
        """Complex values are real, since the libraries' gradients conjugate differently."""
        rng = np.random.default_rng(0)

        def draw(shape: tuple[int, ...]) -> np.ndarray:
            return rng.random(shape) if np.dtype(self.dtype).kind in "fc" else rng.random(shape) < 0.05

        first, *others = self.shapes
        if self.layout == "F":
            array = draw(first[::-1]).astype(self.dtype).T
        elif self.layout == "stepped":
            array = draw((*first[:-1], 2 * first[-1])).astype(self.dtype)[..., ::2]
        elif self.layout == "sliced":
            array = draw(tuple(n + 2 for n in first)).astype(self.dtype)[(slice(1, -1),) * len(first)]
        else:
            array = draw(first).astype(self.dtype)
        return [array, *(draw(shape).astype(self.dtype) for shape in others)]

    def __str__(self) -> str:
        shapes = " ".join("x".join(map(str, shape)) for shape in self.shapes)
        return f"{self.subscripts} {shapes} {self.dtype}{'' if self.layout == 'C' else ' ' + self.layout}"


FAMILIES = {
    "tiny": [
        Case("ij,j->i", {"ij": 3}),
        Case("ij,jk,lk->il", {"ijkl": 6}),
        Case("ijk,j,k->i", {"ijk": 3}),
        Case("ab,xby->xay", {"ab": 2, "xy": 4}, "complex128"),
    ],
    "matrices": [
        Case("ik,kj->ij", {"ijk": 768}),
        Case("ki,kj->ij", {"ijk": 384}, "complex128"),
        Case("bik,bkj->bij", {"b": 300, "ijk": 48}, "float32"),
        Case("i,ij->j", {"ij": 2500}),
    ],
    "reductions": [
        Case("ij->j", {"i": 20_000, "j": 200}, "float32"),
        Case("ijk->ik", {"ijk": 120}),
        Case("aibi->ab", {"ab": 64, "i": 16}),
        Case("ij,ij->i", {"i": 50_000, "j": 64}, "float32"),
    ],
    "geometry": [
        Case("bij,bjk->bik", {"b": 100_000, "ijk": 4}),
        Case("bij,bj->bi", {"b": 300_000, "ij": 2}, "float32"),
        Case("eqid,eqjd,eq->eij", {"e": 10_000, "qij": 8, "d": 3}),
        Case("ijkl,nkl->nij", {"n": 100_000, "ijkl": 3}),
    ],
    "learning": [
        Case("bqhd,bkhd->bhqk", {"b": 4, "qk": 256, "h": 8, "d": 64}, "float32"),
        Case("bi,oij,bj->bo", {"b": 2000, "o": 16, "ij": 64}, "float32"),
        Case("ijk,jr,kr->ir", {"ijk": 150, "r": 10}),
        Case("nk,nd,ne->kde", {"n": 10_000, "k": 5, "de": 20}),
    ],
    "chemistry": [
        Case("pqrs,pi,qj,rk,sl->ijkl", {"pqrsijkl": 32}),
        Case("Qpr,Qqs,rs->pq", {"Q": 200, "pqrs": 80}),
        Case("ikac,kbcj->ijab", {"ijk": 12, "abc": 50}),
        Case("gp,pq,gq->g", {"g": 20_000, "pq": 60}),
    ],
    "permuted": [
        Case("bda,dc->abc", {"abd": 128, "c": 24}),
        Case("dega,gfbc->abcdef", {"abcdefg": 12}),
        Case("aebf,dfce->abcd", {"abcdef": 26}),
        Case("adec,ebd->abc", {"abcde": 40}),
    ],
    "networks": [
        Case("ab,asc,bsd,cte,dtf->ef", {"abcdef": 96, "st": 4}),
        Case("pqrs,arbsc->apbqc", {"pqrs": 2, "a": 64, "b": 32, "c": 16}, "complex64"),
        Case("abc,cde,efg,gha->bdfh", {"aceg": 20, "bdfh": 12}),
        Case("xab,ycd,bxyd->ac", {"abcd": 40, "xy": 6}, "complex128"),
    ],
    "signal": [
        Case("fmt,fnt->fmn", {"f": 257, "mn": 8, "t": 400}, "complex64"),
        Case("fm,fmt->ft", {"f": 513, "m": 4, "t": 1000}, "complex64"),
        Case("ft,fmt,fnt->fmn", {"f": 257, "mn": 4, "t": 600}, "complex128"),
        Case("cs,est->ect", {"cs": 64, "e": 100, "t": 500}),
    ],
    "strided": [
        Case("ij,jk->ik", {"ij": 1000, "k": 32}, layout="stepped"),
        Case("ijk,ijk->j", {"ijk": 130}, layout="F"),
        Case("abcd,cd->ab", {"abcd": 40}, layout="sliced"),
        Case("bij,bjk->bik", {"b": 20_000, "ijk": 6}, "float32", layout="F"),
    ],
    "other dtypes": [
        Case("ik,kj->ij", {"ijk": 300}, "int32"),
        Case("ij,ij->i", {"i": 20_000, "j": 100}, "int64"),
        Case("ik,kj->ij", {"ijk": 300}, "bool"),
        Case("bid,bjd->bij", {"b": 16, "ij": 100, "d": 48}, "float16"),
    ],
}
