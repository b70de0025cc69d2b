package column

// unsizedScale is the scale with which a query computes on a decimal of no size.
const unsizedScale = 20

// IsInteger is true of int and long.
func (t Type) IsInteger() bool { return t.Kind == Int || t.Kind == Long }

// IsExact is true of integers and decimals.
func (t Type) IsExact() bool { return t.IsInteger() || t.Kind == Decimal }

// IsFloating is true of float and double.
func (t Type) IsFloating() bool { return t.Kind == Float || t.Kind == Double }

// IsUnsized is true of a decimal that has no precision, or one above MaxPrecision.
func (t Type) IsUnsized() bool { return t.Kind == Decimal && t.Layout() == InSpans }

// CappedDecimal returns a decimal with digits before and after the point. Above
// MaxPrecision it gives up whole digits, never the scale, so a value is exact or an error.
func CappedDecimal(whole, scale int) Type {
	return DecimalType(max(1, min(whole+scale, MaxPrecision)), scale)
}

// AsDecimal returns the sized decimal in which an exact number is computed.
func (t Type) AsDecimal() Type {
	switch {
	case t.Kind == Int:
		return DecimalType(10, 0)
	case t.Kind == Long:
		return DecimalType(19, 0)
	case t.Precision == 0:
		return DecimalType(MaxPrecision, unsizedScale)
	}
	return CappedDecimal(t.Precision-t.Scale, min(t.Scale, MaxPrecision))
}

// WholeDigits returns how many digits an exact number may have before its point.
func (t Type) WholeDigits() int { return t.AsDecimal().Precision - t.AsDecimal().Scale }

// WidensTo reports whether every value of t is the same value in another type.
func (t Type) WidensTo(to Type) bool {
	switch {
	case t.IsExact() && to.Kind == Decimal:
		return to.Precision == 0 || t == to || !t.IsUnsized() && t.Scale <= to.Scale && t.WholeDigits() <= to.Precision-to.Scale
	case t.Kind == to.Kind:
		return true
	}
	return t.Kind == Int && to.Kind == Long || t.Kind == Float && to.Kind == Double
}
